"""A guideline from YAML. It is read as nodes, which know their lines and keep `no` and `01` as written."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

import shapely
import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ..errors import FixyError
from ..tracking.calibration import fold
from .map_region import MapRegion
from .rules import CLASS, EVERY_SIDE, SIDES, ClassRules, Guideline

MAX_BYTES = 200_000  # a hundred classes take 15,000
_OF_A_CLASS = (*SIDES, "min_points", "attributes", "constant")
_OF_THE_FILE = ("version", "classes", "range_m", "region", "map_region", *_OF_A_CLASS)
_CONSTANTS = (CLASS, EVERY_SIDE, *SIDES)
_DEEPEST_MERGE = 8
_VERSIONS = (1, 2)  # 2 adds map_region


def load_guideline(source: Any) -> Guideline:
    """From a file's path, or from the path and text that a run stored."""
    if isinstance(source, Guideline):
        return source
    if isinstance(source, Mapping) and source.keys() == {"path", "text"}:
        return _Reader(source["path"]).read(source["text"])
    if not isinstance(source, str | os.PathLike):
        raise FixyError(f"guideline must be the path of a YAML file, not {type(source).__name__}")
    path = Path(source).expanduser().absolute()
    if not path.is_file():
        raise FixyError(f"There is no guideline file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise FixyError(f"{path} is too large for a guideline, which has at most {MAX_BYTES:,} bytes")
    try:
        return _Reader(str(path)).read(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise FixyError(f"Cannot read the guideline {path} as UTF-8 text: {error}") from error


class _Reader:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, text: str) -> Guideline:
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            # An unclosed bracket is noticed later than it was opened.
            mark = (error.context_mark if "flow" in (error.context or "") else None) or error.problem_mark
            self._refuse_at(mark.line if mark else 0, f"this is not YAML ({error.problem})")
        except (yaml.YAMLError, RecursionError) as error:
            raise FixyError(f"The guideline {self._path} is not YAML ({type(error).__name__})") from error
        if root is None:
            raise FixyError(f"The guideline {self._path} has no rules")
        parts = self._parts(root, _OF_THE_FILE)
        if "version" in parts and self._number(parts["version"]) not in _VERSIONS:
            self._refuse(
                parts["version"], f"this release reads up to version {_VERSIONS[-1]}. Upgrade fiftyone-fixy"
            )
        shared = self._rules(parts, ClassRules())
        guideline = Guideline(self._path, text, shared)
        if "classes" in parts:
            guideline = replace(guideline, classes=self._classes(parts["classes"], shared))
        if "range_m" in parts:
            guideline = replace(guideline, range_m=self._number(parts["range_m"], least=1))
        if "map_region" in parts:
            guideline = replace(guideline, map_region=self._map_region(parts["map_region"]))
        return replace(guideline, region=self._region(parts["region"])) if "region" in parts else guideline

    def _classes(self, node: Node, shared: ClassRules) -> dict[str, ClassRules]:
        classes: dict[str, ClassRules] = {}
        for key, own in self._named(node):
            if fold(key.value) in map(fold, classes):
                self._refuse(key, f"the class {key.value!r} is there twice, as case does not count")
            classes[key.value] = self._rules(self._parts(own, _OF_A_CLASS) if own else {}, shared)
        return classes or self._refuse(node, "name at least one class, or leave `classes` out")

    def _rules(self, parts: Mapping[str, Node], shared: ClassRules) -> ClassRules:
        points = self._number(parts["min_points"]) if "min_points" in parts else shared.min_points
        if points % 1:
            self._refuse(parts["min_points"], f"min_points must be a whole number, not {points:g}")
        attributes, constant = (list(self._attribute_entries(parts.get(name))) for name in _OF_A_CLASS[-2:])
        known = {*_CONSTANTS, *shared.attributes, *(name for name, _ in attributes)}
        # No label has a misspelt attribute, so it would never be seen to vary.
        for key, _ in self._named(parts["constant"]) if constant else ():
            if key.value not in known and (close := get_close_matches(fold(key.value), _CONSTANTS, 1, 0.75)):
                advice = f"Did you mean {close[0]!r}? If it is an attribute, list it under `attributes` too"
                self._refuse(key, f"{key.value!r} cannot be kept constant. {advice}")
        return ClassRules(
            {side: self._bounds(parts[side], side) for side in SIDES if side in parts},
            int(points),
            {name: self._values(values) for name, values in attributes},
            {name: self._number(tolerance) if tolerance else 0.0 for name, tolerance in constant},
        ).within(shared)

    def _attribute_entries(self, node: Node | None) -> Iterator[tuple[str, Node | None]]:
        for key, value in self._named(node) if node else ():
            if "." in key.value or key.value.startswith("$"):
                self._refuse(key, f"{key.value!r} cannot name an attribute: it has a dot or starts with $")
            yield key.value, value

    def _values(self, node: Node | None) -> tuple[Any, ...] | None:
        """Each as it is written and as YAML reads it, so that `no` allows both the word and False."""
        if node is None or node.value == "any":
            return None
        items = self._list(node, "the allowed values in brackets, such as [red, blue], or `any`")
        return tuple(value for item in items for value in (self._text(item), _constructed(item)))

    def _bounds(self, node: Node, side: str) -> tuple[float, float]:
        least, most = map(self._number, self._list(node, f"the least and most {side}, such as [3, 6]", 2))
        return (least, most) if least <= most else self._refuse(node, f"the least {side} must come first")

    def _region(self, node: Node) -> list[list[float]]:
        corners = [
            [self._number(axis, least=-math.inf) for axis in self._list(corner, "a corner, as [x, y]", 2)]
            for corner in self._list(node, "a list of corners, such as [[0, 0], [50, -30], [50, 30]]")
        ]
        if len(corners) < 3 or not shapely.Polygon(corners).is_valid:
            self._refuse(node, "a region needs three corners or more, in order around it")
        return corners

    def _map_region(self, node: Node) -> MapRegion:
        if not (isinstance(node, MappingNode) and node.value):
            return MapRegion(self._region(node))
        return MapRegion({key.value: self._region(own or key) for key, own in self._named(node)})

    def _parts(self, node: Node, known: Sequence[str]) -> dict[str, Node]:
        if not isinstance(node, MappingNode):
            self._refuse(node, f"expected rules as `name: value`, out of {', '.join(known)}")
        parts = {}
        for key, value in self._named(node):
            if key.value not in known:
                close = get_close_matches(key.value, known, n=1)
                advice = f"Did you mean {close[0]!r}?" if close else f"Here they are {', '.join(known)}"
                self._refuse(key, f"there is no rule {key.value!r}. {advice}")
            parts[key.value] = value or self._refuse(key, f"{key.value} has no value")
        return parts

    def _named(self, node: Node, depth: int = 0) -> list[tuple[Node, Node | None]]:
        """A mapping's keys and values, or a list of names, each alone or with its value."""
        items = [node] if isinstance(node, MappingNode) else self._list(node, "a list of names")
        pairs = [
            p for item in items for p in (item.value if isinstance(item, MappingNode) else [(item, None)])
        ]
        seen = set()
        for key, _ in pairs:
            if self._text(key) in seen:
                self._refuse(key, f"{key.value!r} is there twice")
            seen.add(key.value)
        named: dict[str, tuple[Node, Node | None]] = {}
        for key, value in pairs:
            if key.tag.endswith(":merge") and value:  # `<<: *other`, which its own keys override
                if depth == _DEEPEST_MERGE:
                    self._refuse(key, "a mapping is merged into itself, or through too many others")
                named = {pair[0].value: pair for pair in self._named(value, depth + 1)} | named
            else:
                named[key.value] = key, None if value is None or value.tag.endswith(":null") else value
        return list(named.values())

    def _list(self, node: Node, wanted: str, length: int | None = None) -> list[Node]:
        if not (isinstance(node, SequenceNode) and node.value and length in (None, len(node.value))):
            self._refuse(node, f"expected {wanted}")
        return node.value

    def _text(self, node: Node) -> str:
        if not (isinstance(node, ScalarNode) and node.value):
            self._refuse(node, "expected one name or value")
        return node.value

    def _number(self, node: Node, least: float = 0) -> float:
        try:
            number = float(self._text(node))
        except ValueError:
            number = math.nan
        if not (math.isfinite(number) and number >= least):
            floor = f" of {least:g} or more" if math.isfinite(least) else ""
            self._refuse(node, f"expected a number{floor}, without a unit, not {node.value!r}")
        return number

    def _refuse(self, node: Node, fault: str) -> NoReturn:
        self._refuse_at(node.start_mark.line, fault)

    def _refuse_at(self, line: int, fault: str) -> NoReturn:
        raise FixyError(f"The guideline {self._path}, line {line + 1}: {fault}")


def _constructed(node: Node) -> Any:
    plain = node.tag.endswith((":bool", ":int", ":float"))
    return yaml.SafeLoader("").construct_object(node) if plain else node.value
