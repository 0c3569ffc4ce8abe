"""The vertices of a PLY file."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .records import Columns, Property, binary_columns, header_lines, text_columns

BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {
    "ascii": "=",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}
TYPES = {  # the format's other names, such as uint8, are NumPy's too
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}


@dataclass
class _Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)
    has_lists: bool = False


def parse_ply(content: bytes) -> tuple[Columns, bool]:
    """The columns, and whether the file is a mesh: whether it has faces."""
    encoding, elements, body = _split(content)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise ValueError("it has no vertices")
    *before, vertices = elements[: names.index("vertex") + 1]
    if any(element.has_lists and element.count for element in (*before, vertices)):
        raise ValueError("it has lists among or before its vertices, which are not supported")
    if encoding == "ascii":
        lines = sum(element.count for element in before)
        columns = text_columns(body, vertices.properties, vertices.count, lines)
    else:
        start = sum(element.count * held.bytes for element in before for held in element.properties)
        columns = binary_columns(body[start:], vertices.properties, vertices.count)
    return columns, any(element.name == "face" and element.count for element in elements)


def _split(content: bytes) -> tuple[str, list[_Element], memoryview]:
    encoding, elements = "", []
    for words, end in header_lines(content):
        match words:
            case ["format", name, *_] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, int(count)))
            case ["property", "list", *_] if elements:
                elements[-1].has_lists = True
            case ["property", kind, name] if elements and encoding:
                dtype = np.dtype(TYPES.get(kind, kind)).newbyteorder(BYTE_ORDERS[encoding])
                elements[-1].properties.append(Property(name, dtype))
            case ["end_header"] if encoding:
                return encoding, elements, memoryview(content)[end:]
    raise ValueError("it has no PLY header with a format and an end")
