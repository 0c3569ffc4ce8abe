"""Options that a form or a command writes as text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import FixyError, Mention, Part
from ..extensions import SPECS, load_extension

BUILT_IN_SPECS = ("default", "paper")

_CORNERS = re.compile(r"[-+\d.eE,\s]+")


def split_pairs(option: Part, pairs: Sequence[str]) -> list[tuple[str, str]]:
    parts = [pair.partition("=") for pair in pairs]
    for name, equals, value in parts:
        if not name or not equals:
            raise FixyError(option, f" takes NAME=VALUE, not {name + equals + value!r}")
    return [(name, value) for name, _, value in parts]


def parse_region(text: Any, option: str = "region") -> Any:
    if not isinstance(text, str):
        return text
    try:
        corners = [corner.split(",") for corner in text.replace(", ", ",").split()]
        return [[float(x), float(y)] for x, y in corners]
    except ValueError:
        example = "such as '0,0 50,-30 50,30'"
        raise FixyError(Mention(option), f" takes corners in metres, {example}, not {text!r:.200}") from None


def region_as_text(corners: Sequence[Sequence[float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in corners)


def parse_map_region(text: Any) -> Any:
    """Corners. A file's path and GeoJSON pass through, for the engine to read."""
    return parse_region(text, "map_region") if isinstance(text, str) and _CORNERS.fullmatch(text) else text


def parse_class_map(pairs: Any) -> Any:
    if not isinstance(pairs, list):
        return pairs
    labels_of: dict[str, list[str]] = {}
    for predicted, label in split_pairs(Mention("class_map"), pairs):
        labels_of.setdefault(predicted, []).append(label)
    return labels_of


def class_map_as_text(class_map: Mapping[str, str | Sequence[str]]) -> list[str]:
    return [
        f"{predicted}={label}"
        for predicted, labels in class_map.items()
        for label in ([labels] if isinstance(labels, str) else labels)
    ]


def parse_spec(name: Any) -> Any:
    if not isinstance(name, str) or name in BUILT_IN_SPECS:
        return None if name == "default" else name
    return load_extension(SPECS, name)


def spec_as_text(stored: Any) -> str:
    return stored["own"] if isinstance(stored, dict) else stored
