"""The command line, one file a command. A command imports the compiler only when it has a model to compile."""
