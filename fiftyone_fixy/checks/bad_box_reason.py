"""The sentence for a bad box. It names everything that the fix changes."""

import numpy as np

from ..estimate.readings import ASPECT_OF, DIMENSIONS, ELEVATION, HEADING, POSITION
from ..geometry import HEIGHT, LENGTH, SIZE, WIDTH, NDArrayBool, Z
from ..loa import Groups, Observations
from .drafts import frames_phrase

_SEEN, _PLAIN_JUMP = 1.0, 2.5  # spreads, for a reason to name a sensor, and a jump
_NEARLY_ALL = 0.9  # of a track, which leaves no rest to compare with
_SIDES = {LENGTH: "Length", WIDTH: "Width", HEIGHT: "Height"}
_ASPECTS = {POSITION: "centre", ELEVATION: "elevation", DIMENSIONS: "size", HEADING: "heading"}


def reason(slip: Groups, changed: Observations, witness: str) -> str:
    differs = changed["true_box"] != changed.shape
    differs[np.ix_(np.isin(changed.rows, slip.boxes.rows), slip["aspect"] == ASPECT_OF)] = False
    more = f" The fix also mends its {changes(changed, differs)}." if differs.any() else ""
    return _mistake(slip, f"the {witness}") + more


def changes(boxes: Observations, differs: NDArrayBool) -> str:
    """Such as "centre and size in frames 3-9", from the (m, 7) numbers of these boxes that change."""
    *others, last = (name for aspect, name in _ASPECTS.items() if differs[:, aspect == ASPECT_OF].any())
    aspects = f"{', '.join(others)} and {last}" if others else last
    return f"{aspects} in {frames_phrase(boxes.frame[differs.any(axis=1)])}"


def _mistake(slip: Groups, sensor: str) -> str:
    scene, aspect, amount = slip.boxes.scene, int(slip["aspect"]), slip["amount"]
    drawn, true, frames = scene.shape[slip["key_row"]], slip["true_key_box"], frames_phrase(slip.boxes.frame)
    seen = slip["sensors"] > _SEEN
    by_own_track = slip["plainer_edge"] > _PLAIN_JUMP and (slip["share"] < 0.5 or not seen)
    has_rest = not slip["whole"] and slip["share"] < _NEARLY_ALL
    jumps = has_rest and (aspect == DIMENSIONS or by_own_track or max(slip["sensors"], slip["priors"]) <= 0)
    also = f", and {sensor} sides with the rest" if jumps and seen else ""
    if aspect == DIMENSIONS:
        side = LENGTH + int(np.abs(np.log(drawn[SIZE] / true[SIZE])).argmax())
        source = "the rest of this track has" if jumps else f"{sensor} has" if seen else "its class suggests"
        return f"{_SIDES[side]} {drawn[side]:.1f} m in {frames}; {source} {true[side]:.1f} m{also}."
    unseen = {HEADING: "its direction of travel", ELEVATION: "the ground suggests"}.get(aspect, "its path")
    against = "the rest of this track" if jumps else f"{sensor}'s" if seen else unseen
    if aspect == HEADING:
        return f"Heading in {frames} is up to {np.degrees(amount):.0f}° off {against}{also}."
    if aspect == ELEVATION:
        way = "higher" if drawn[Z] > true[Z] else "lower"
        return f"Box in {frames} lies up to {amount:.1f} m {way} than {against}{also}."
    return f"Centre in {frames} is up to {amount:.1f} m off {against}{also}."
