"""Values out of raw documents, where anything may be missing or of the wrong kind."""

import io
import zlib
from contextlib import suppress
from itertools import chain, compress, count, repeat
from typing import Any

import numpy as np

from ...geometry import NDArrayFloat

Document = dict[str, Any]


def dig(document: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    if isinstance(document, dict) and path in document:  # also a path that was flattened into a key
        return document[path]
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def numbers(value: Any) -> NDArrayFloat:
    """A number, nested lists or one of FiftyOne's stored arrays, flattened. Anything else is one NaN."""
    try:
        if isinstance(value, bytes):
            value = np.load(io.BytesIO(zlib.decompress(value)), allow_pickle=False)
        return np.asarray(value, float).ravel()
    except (ValueError, TypeError, EOFError, zlib.error):
        return np.array([np.nan])


def vectors(values: list[Any], size: int, absent: Any = np.nan) -> NDArrayFloat:
    """(n, size) floats: `absent` for None or an empty list, and NaN for what is no such vector."""
    with suppress(ValueError, TypeError):
        if set(map(type, values)) == {list} and set(map(len, values)) == {size}:
            return np.fromiter(chain.from_iterable(values), float, size * len(values)).reshape(-1, size)
        return np.array(values, float).reshape(len(values), size)
    rows = np.full((len(values), size), absent, float)
    for row, value in enumerate(values):
        if value is not None and len(vector := numbers(value)):
            rows[row] = vector if len(vector) == size else np.nan
    return rows


def column(documents: list[Document], name: str) -> list[Any]:
    """Each document's value or None, with no Python frame for each."""
    return list(map(dict.get, documents, repeat(name)))


def rows_where(values: list[Any]) -> list[int]:
    return list(compress(count(), values))


def attribute(detections: list[Document], name: str) -> list[Any]:
    """Each label's value of an attribute, also where it is kept in the label's `attributes` dict."""
    values = column(detections, name)
    for row in rows_where(column(detections, "attributes")):
        if values[row] is None:
            values[row] = dig(detections[row], f"attributes.{name}.value")
    return values


def is_set(value: Any) -> bool:
    """Annotation tools hand flags back as text, and tables turn a blank into NaN."""
    if isinstance(value, str):
        return value.strip().lower() not in ("", "0", "false", "no")
    return bool(value) and value == value


def new_detection(label_id: Any) -> Document:
    """As FiftyOne stores one. The App's grid fails on a 3D box without a `bounding_box`."""
    return {"_id": label_id, "_cls": "Detection", "attributes": {}, "tags": [], "bounding_box": []}
