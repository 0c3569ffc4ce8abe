"""Attributes and track ids that must come back from CVAT, which keeps text and numbers its tracks anew."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from ..dataset.cuboids import Cuboid
from ..dataset.source_copy import PROPOSED, SUSPECT
from .edits import attributes_of
from .json_files import Json
from .recording import stored_attributes

LABEL_SPECS = "labels.json"
TRACK = "fixy_track"  # the attribute that carries a track's id
OCCLUDED, KEY_FRAME = "occluded", "keyframe"
# CVAT may lose attributes, and a proposed box must not come back as a label, so its class marks it.
_PROPOSED_CLASS = f"{PROPOSED} "
# CVAT or its converters read these themselves. An attribute of such a name travels with "_" after it.
_RESERVED = {OCCLUDED, KEY_FRAME, "outside", "source", "score", "truncation", "occlusion", "description"}
_RESERVED |= {"name", "labels", "labelerLogin", "createdAt", "updatedAt"}


def from_text(value: Any) -> Any:
    """The number, flag or list that text spells. None for no text, which is CVAT's way to have no value."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value.lower() if value in ("True", "False") else value)
        if isinstance(parsed, str | int | list) or (isinstance(parsed, float) and math.isfinite(parsed)):
            return parsed
    return value or None


def to_text(value: Any) -> str:
    """Text that would come back as something else gets quotes."""
    plain = isinstance(value, str) and from_text(value) == value
    return value if plain else json.dumps(value, ensure_ascii=False)


def travelling_label(box: Cuboid) -> str:
    return _PROPOSED_CLASS + box.label if box.attributes.get(PROPOSED) else box.label


def travelling_attributes(box: Cuboid) -> Json:
    def travelling(name: str, value: Any) -> str:
        is_cvats_own = name == OCCLUDED and isinstance(value, bool)
        return SUSPECT if name == PROPOSED else f"{name}_" if name in _RESERVED and not is_cvats_own else name

    return {travelling(name, value): value for name, value in attributes_of(box).items()}


def returned_rows(rows: Sequence[Json], given: Sequence[Mapping[str, Any]], human: bool) -> list[Json]:
    """A scene's rows with their attributes. CVAT's own `occluded` gives way to one that travelled."""
    own_occluded, returned = any(f"{OCCLUDED}_" in texts for texts in given), []
    for row, texts in zip(rows, given, strict=True):
        attributes = {
            name: value
            for name, text in texts.items()
            if name not in (TRACK, KEY_FRAME) and (value := from_text(text)) is not None
            if name != OCCLUDED or (value and not own_occluded)
        }
        if (label := row["label"].removeprefix(_PROPOSED_CLASS)) != row["label"]:
            attributes[PROPOSED] = attributes.pop(SUSPECT, PROPOSED)
        returned.append(stored_attributes(attributes, human, "cvat") | row | {"label": label})
    return returned


def named_tracks(tracks: Sequence[str | None], claims: Sequence[str | None]) -> list[str | None]:
    """Each box's id, from the tool's track for it, if any, and the id that it claims in its attribute.

    The tool's tracks decide what belongs together, since a labeller may have merged, split or copied them.
    Each takes the id that most of its boxes claim, unless another has a better claim to that.
    """
    claimed = set(filter(None, claims))
    if not claimed:
        return list(tracks)
    names: dict[str, str | None] = {}
    free = set(claimed)
    for (track, claim), _ in Counter(zip(tracks, claims, strict=True)).most_common():
        if track is not None and track not in names and claim in free:
            names[track] = claim
            free.remove(claim)
    unused = count(max((int(name) for name in claimed if name.isdecimal()), default=-1) + 1)
    for track, boxes in Counter(tracks).items():
        if track is not None and track not in names:
            names[track] = str(next(unused)) if boxes > 1 else None
    return [
        names[own] if own is not None else claim or None for own, claim in zip(tracks, claims, strict=True)
    ]


def label_specs(classes: Iterable[str], attributes: Iterable[str]) -> bytes:
    """For the Raw tab of a CVAT project's labels. CVAT drops the attributes that a label does not declare."""
    specs = [
        {"name": name, "input_type": "text", "mutable": name != TRACK, "values": [""], "default_value": ""}
        for name in sorted({TRACK, *attributes})
        if name not in (OCCLUDED, KEY_FRAME)
    ]
    labels = [{"name": name, "type": "cuboid", "attributes": specs} for name in sorted(classes)]
    return json.dumps(labels, indent=2).encode()
