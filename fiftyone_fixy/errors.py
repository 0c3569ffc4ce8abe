"""The one error that users are meant to read."""


class FixyError(ValueError):
    """Something about the input is wrong. The message names the cause and what settles it."""
