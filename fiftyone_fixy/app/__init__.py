"""The operators and panel of the FiftyOne App."""

OPERATORS: list[type] = []
