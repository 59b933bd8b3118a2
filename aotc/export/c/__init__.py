"""The `c` format: a second printer of the host program, whose output needs no VM and no heap."""
