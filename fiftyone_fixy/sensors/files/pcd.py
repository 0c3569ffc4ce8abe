"""The Point Cloud Library's format, with the defaults that its own reader allows."""

import struct
from pathlib import Path

import lzf
import numpy as np

from ...geometry import NDArrayFloat
from .records import WANTED, Columns, Property, binary_columns, header_lines, starts, text_columns

PADDING = "_"


def parse_pcd(content: bytes) -> Columns:
    """VIEWPOINT moves no point, as in PCL's reader and FiftyOne's viewer."""
    header, body = _split(content)
    properties = _properties(header)
    shape = (int(header.get(side, [default])[0]) for side, default in (("WIDTH", "0"), ("HEIGHT", "1")))
    count = int(header["POINTS"][0]) if "POINTS" in header else next(shape) * next(shape)
    encoding = header["DATA"][0].lower()
    if encoding == "ascii":
        return text_columns(body, properties, count)
    if encoding == "binary":
        return binary_columns(body, properties, count)
    if encoding == "binary_compressed":
        return _compressed_columns(body, properties, count)
    raise ValueError(f"its DATA is {encoding!r}, not ascii, binary or binary_compressed")


def write_pcd(path: Path, points: NDArrayFloat) -> None:
    """Saves (n, 3) points, or (n, 4) with intensity, as binary single precision."""
    count, width = points.shape
    header = (
        f"VERSION 0.7\nFIELDS {' '.join(WANTED[:width])}\nSIZE{' 4' * width}\nTYPE{' F' * width}\n"
        f"COUNT{' 1' * width}\nWIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {count}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + points.astype("<f4").tobytes())


def _split(content: bytes) -> tuple[dict[str, list[str]], memoryview]:
    header = {}
    for (keyword, *values), end in header_lines(content):
        if values:
            header["FIELDS" if keyword == "COLUMNS" else keyword] = values
        if "DATA" in header and "FIELDS" in header:
            return header, memoryview(content)[end:]
    raise ValueError("it has no PCD header with FIELDS and DATA")


def _properties(header: dict[str, list[str]]) -> list[Property]:
    names = header["FIELDS"]
    described = [
        header.get(keyword, [default] * len(names))
        for keyword, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    ]
    if any(len(values) != len(names) for values in described):
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    return [
        # The type of a field that is only stepped over does not matter.
        Property(name, np.dtype(f"<{kind[0].lower() if name.lower() in WANTED else 'V'}{size}"), int(repeats))
        for name, size, kind, repeats in zip(names, *described, strict=True)
    ]


def _compressed_columns(body: memoryview, properties: list[Property], count: int) -> Columns:
    """LZF over one whole field after another."""
    if not count:
        return binary_columns(body, properties, 0)
    packed, size = struct.unpack_from("<II", body)
    if len(body) - 8 < packed:
        raise ValueError(f"it ends after {len(body) - 8} of {packed} compressed bytes")
    if size != count * sum(held.bytes for held in properties):  # PCL leaves the padding out
        properties = [held for held in properties if held.name != PADDING]
    widths = [held.bytes for held in properties]
    plain = lzf.decompress(bytes(body[8 : 8 + packed]), size) if size == count * sum(widths) else None
    if plain is None or len(plain) != size:
        raise ValueError(f"its compressed data does not hold {count} points")
    return {
        name: np.frombuffer(plain, dtype, count, start * count)
        for name, (start, dtype) in starts(properties, widths).items()
    }
