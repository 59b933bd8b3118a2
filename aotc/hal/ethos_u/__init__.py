"""Arm's Ethos-U55 and U65 at compile time: operations become layers, then TOSA, and then Vela's command stream."""
