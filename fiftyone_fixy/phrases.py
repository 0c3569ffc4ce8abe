"""Counts and lists in messages."""

from collections.abc import Iterable


def counted(count: int, one: str, many: str | None = None) -> str:
    """Such as "1 box" or "1,200 boxes". `many` is needed where adding an s will not do."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some_of(names: Iterable[object], most: int = 5) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
