"""The one way in which a measurement fails."""


class NoResult(Exception):
    """An engine cannot be timed on a model. The message says why, and goes into the report."""
