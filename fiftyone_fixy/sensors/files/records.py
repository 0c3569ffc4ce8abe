"""What PCD and PLY share: a header of text lines, then records of numbers as text or as bytes."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...geometry import NDArrayFloat

WANTED = ("x", "y", "z", "intensity")
LONGEST_HEADER_BYTES = 1 << 20
_WINDOWS_NAN = re.compile(rb"1\.#\w+|nan\(\w*\)")  # as its C library prints them

Columns = dict[str, NDArrayFloat]
"""Those of WANTED that a file has, each (n,) in the file's own number type."""


class Property(NamedTuple):
    """One field of a record."""

    name: str
    dtype: np.dtype
    repeats: int = 1

    @property
    def bytes(self) -> int:
        return self.dtype.itemsize * self.repeats


def header_lines(content: bytes) -> Iterator[tuple[list[str], int]]:
    """The words of each line that has any, and where the next line starts."""
    stream = io.BytesIO(content)
    while line := stream.readline(LONGEST_HEADER_BYTES - stream.tell()):
        if words := line.decode("utf-8-sig", "replace").split():
            yield words, stream.tell()


def starts(properties: Sequence[Property], widths: Sequence[int]) -> dict[str, tuple[int, np.dtype]]:
    """Where in a record each wanted property starts, given every property's width, and its type."""
    found: dict[str, tuple[int, np.dtype]] = {}
    for held, start in zip(properties, np.cumsum([0, *widths]).tolist(), strict=False):
        if held.name.lower() in WANTED and held.repeats:
            found.setdefault(held.name.lower(), (start, held.dtype))
    if lacking := [axis for axis in "xyz" if axis not in found]:
        raise ValueError(f"its points have no {', '.join(lacking)}")
    return found


def check_length(found: int, promised: int) -> None:
    if found < promised:
        raise ValueError(f"it ends after {found} of {promised} points")


def binary_columns(body: memoryview, properties: Sequence[Property], count: int) -> Columns:
    widths = [held.bytes for held in properties]
    wanted, stride = starts(properties, widths), sum(widths)
    check_length(len(body) // stride, count)
    return {
        name: np.ndarray(count, dtype, body[start:], strides=stride)
        for name, (start, dtype) in wanted.items()
    }


def text_columns(body: memoryview, properties: Sequence[Property], count: int, skip: int = 0) -> Columns:
    """`skip` lines come before the records."""
    wanted = starts(properties, [held.repeats for held in properties])
    body = memoryview(_WINDOWS_NAN.sub(b"nan", body)) if re.search(rb"[#(]", body) else body
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about blank lines, which both formats allow
        table = np.loadtxt(
            io.BytesIO(body),
            usecols=[start for start, _ in wanted.values()],
            skiprows=skip,
            max_rows=min(count, len(body)),  # a damaged count must not claim all memory
            ndmin=2,
        )
    check_length(len(table), count)
    return dict(zip(wanted, table.T, strict=True))
