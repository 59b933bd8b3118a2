"""Mathematical functions and narrow formats, spelled out in the operations that every CPU has."""
