"""The virtual machine at compile time: its instructions, and the way from a host program to bytecode."""
