"""Learned state to and from plain JSON values.

A dataclass is stored as its fields, and read back by the annotations of whatever holds it. So a file names
no class, and can have none built.
"""

from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from ..errors import FixyError

ARRAY = "$array"


def encode(value: Any) -> Any:
    if is_dataclass(value):
        return {part.name: encode(getattr(value, part.name)) for part in fields(value)}
    if isinstance(value, np.ndarray):
        return {ARRAY: [value.dtype.kind, list(value.shape), value.ravel().tolist()]}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, np.generic | bool | int | float | str | None):
        return value.item() if isinstance(value, np.generic) else value
    raise FixyError(
        f"A model cannot store this {type(value).__name__}. A check's `learn` must return numbers, text, "
        "arrays, or tuples, dataclasses and dicts (with text as keys) of them"
    )


def decode(value: Any, hint: Any = Any) -> Any:
    """Fields that are gone are dropped. Raises TypeError where what is stored cannot be a `hint`."""
    for option in get_args(hint) if isinstance(hint, UnionType) else [hint]:
        wanted, inner = get_origin(option) or option, get_args(option)
        if isinstance(value, list):
            if wanted in (Any, tuple, list):
                each = inner[0] if wanted is list or ... in inner else Any
                hints = inner if len(inner) == len(value) and each is Any else [each] * len(value)
                return (list if wanted is list else tuple)(map(decode, value, hints))
        elif not isinstance(value, dict):
            if not (is_dataclass(wanted) or wanted in (np.ndarray, tuple, list, dict)):
                return value
        elif ARRAY in value:
            if wanted in (Any, np.ndarray):
                kind, shape, items = value[ARRAY]
                return np.array(items, {"b": bool, "i": int, "u": int, "f": float}.get(kind, object)).reshape(
                    shape
                )
        elif wanted in (Any, dict):
            return {key: decode(item, *inner[1:]) for key, item in value.items()}
        elif is_dataclass(wanted) and _required(wanted) <= value.keys():
            types = get_type_hints(wanted)
            return option(**{name: decode(value[name], types[name]) for name in types if name in value})
    raise TypeError(f"a part of it is no {hint}")


def _required(dataclass: Any) -> set[str]:
    return {part.name for part in fields(dataclass) if part.default is part.default_factory is MISSING}
