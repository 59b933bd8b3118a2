"""What a user may decide about how a model is compiled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Choices:
    winograd: bool = True
    """Whether 3 x 3 convolutions may trade a few bits of precision for fewer multiplications."""


DEFAULTS = Choices()
