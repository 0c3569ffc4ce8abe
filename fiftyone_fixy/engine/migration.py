"""Models that earlier releases saved, as this one would have saved them."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ..estimate.noise import Noise, WitnessNoise
from ..estimate.witnesses import FIT, usual_errors
from ..geometry import NDArrayFloat
from ..loa.features import id_from_name
from .codec import ARRAY, decode, encode

# Version 1 showed these on other scales, so its histograms of their usual values are of no use.
_SHOWN_OTHERWISE = {
    *("confidence", "top_confidence", "tracks_confidence", "neighbours_confidence", "class", "apparent_size"),
    *("plausibility_of_its_boxes", "share_detected", "comes_and_goes_in_plain_view"),
    *("motion", "size", "detectors_track", "rarity_of_a_switch_in_any_one_frame"),
}


def migrated(stored: dict[str, Any], version: int) -> dict[str, Any]:
    steps = (_from_version_1, _from_version_2)
    return reduce(lambda state, step: step(state), steps[version - 1 :], stored)


def _from_version_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has no lessons. Its rules for a witness's own sightings are unused, and two names changed."""
    witnesses = stored.get("witnesses", {})
    for name, old, new in (("lidar", "judge", "classifier"), ("camera", "eyesight", "profiles")):
        if name in witnesses:
            witnesses[name][new] = witnesses[name].pop(old)
    # The noise was bad_box's own, with one for all detectors. The rest of that check had nothing to learn.
    if noise := stored["fitted"].get("bad_box", {}).get("state"):
        pooled = noise["witnesses"]
        each = dict.fromkeys(stored["norms"]["calibration"]["detectors"], pooled["detector"])
        lidar = {FIT: pooled["lidar"]} if "lidar" in pooled else {}
        stored["norms"]["noise"] = noise | {"witnesses": each | lidar}
        stored["fitted"]["bad_box"]["state"] = None
    return stored


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 tagged every value with its Python class, and knew features by their wording."""
    old = {part: _untagged(value) for part, value in stored.items()}
    old["fitted"] = {
        name: {
            "features": [id_from_name(feature) for feature in old["features"].get(name, rule["learned"])],
            "rule": {"bias": rule["bias"]}
            | {
                part: {id_from_name(feature): value for feature, value in rule[part].items()}
                for part in ("learned", "weights", "usual")
            },
            "state": old["tolerances"].get(name),
        }
        for name, rule in old["rules"].items()
    }
    for part in old["fitted"].values():
        usual = part["rule"]["usual"]
        part["rule"]["usual"] = {id: curve for id, curve in usual.items() if id not in _SHOWN_OTHERWISE}
    if boxes := old["fitted"].get("bad_box"):
        sizes = np.exp(decode(old["norms"]["classes"]["log_size"]))
        boxes["state"] = encode(_box_tolerances(decode(boxes["state"]), sizes))
    return old


def _box_tolerances(old: dict[str, NDArrayFloat], sizes: NDArrayFloat) -> Noise:
    """Version 1 kept (classes, 8) spreads in absolute units, and the eighth told of reversed headings."""
    sigma, lasting = usual_errors(sizes)
    detector = replace(
        WitnessNoise.learn([], len(sizes)),
        bias=old["bias"][:, :7].T,
        sigma=(old["box_offset"][:, :7] / sigma).T,
        lasting=(old["track_offset"][:, :7] / lasting).T,
    )
    return Noise({"detector": detector}, old["jump"][:, :7].T)


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_untagged, value))
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return {ARRAY: content} if tag == "array" else {key: _untagged(item) for key, item in content.items()}
