"""What the panel asks of the server to draw a finding, adjust its fix, and apply or revert that one fix."""

from typing import Any

import numpy as np

from ...errors import FixyError
from ...geometry import SIZE, YAW
from ...review import Entry, Review
from ...review.outlines import Plain
from ...review.picture import Picture
from . import packing, spot_checks
from .lookup import entry_at, picture_of


def pictures(review: Review, findings: list[Plain]) -> Plain:
    def describe(address: Plain) -> Plain:
        try:
            return _drawn(review, address, entry_at(review, address))
        except FixyError as error:
            return {"problem": str(error)}

    return {"pictures": list(map(describe, findings))}


def sensors(review: Review, finding: Plain, frames: list[int]) -> Plain:
    picture = picture_of(review, finding)
    return {"frames": [packing.sensors(picture, frame) for frame in frames if frame < len(picture.frames)]}


def whole_track(review: Review, finding: Plain) -> Plain:
    return packing.whole_track(picture_of(review, finding))


def adjust(review: Review, finding: Plain, time_s: float, shape: list[float], touched: list[bool]) -> Plain:
    """`shape` is in the picture's axes, and `touched` says which of its seven numbers the auditor changed."""
    picture, known = picture_of(review, finding), _verdict_ids(review, finding)
    sample_id, box = picture.in_dataset(_frame_at(picture, time_s), shape)
    parts: dict[str, Any] = {
        "location": box[:3] if any(touched[:3]) else None,
        "dimensions": [size if own else None for size, own in zip(box[SIZE], touched[SIZE], strict=True)],
        "yaw": box[YAW] if touched[YAW] else None,
    }
    if finding.get("drawn"):
        check = spot_checks.latest(review)
        entry = check.adjust(check.entry(finding["id"]), sample_id, **parts)
    else:
        entry = review.adjust(entry_at(review, finding), sample_id, **parts)
    return _refitted(review, finding, entry, time_s, known)


def undo_adjustment(review: Review, finding: Plain, time_s: float | None, everything: bool) -> Plain:
    known = _verdict_ids(review, finding)
    review.undo_adjustment(entry_at(review, finding), everything=everything)
    return _refitted(review, finding, entry_at(review, finding), time_s, known)


def change_labels(review: Review, finding: Plain, revert: bool) -> Plain:
    entries = [entry_at(review, finding)]
    report = review.revert_proposals(entries) if revert else review.apply_proposals(entries)
    if not report.done:
        reason = report.left[0][1] if report.left else "it has no fix to change the labels by"
        raise FixyError(f"{reason[0].upper()}{reason[1:]}.")
    return {}


HANDLERS = pictures, sensors, whole_track, adjust, undo_adjustment, change_labels


def _drawn(review: Review, address: Plain, entry: Entry, time_s: float | None = None) -> Plain:
    picture, run = picture_of(review, address, entry), review.current_run()
    frame = None if time_s is None else _frame_at(picture, time_s)
    fixable = run.audits_labels and picture.is_3d and address.get("outcome") != "fixed"
    return packing.picture(picture, run.model, frame) | {
        "fixable": fixable,
        "adjustable": fixable and not picture.is_wide and not packing.is_whole(entry.finding),
        "adjusted": bool(entry.adjustments),
    }


def _refitted(review: Review, address: Plain, entry: Entry, time_s: float | None, known: set[str]) -> Plain:
    return {
        "picture": _drawn(review, address, entry, time_s),
        "made": sorted(_verdict_ids(review, address) - known),
        "has_fix": bool(entry.finding.proposals),
    }


def _verdict_ids(review: Review, address: Plain) -> set[str]:
    entries = [entry for entry in review.judged() if entry.finding.id == address["id"]]
    if address.get("drawn"):
        entries.append(spot_checks.latest(review).entry(address["id"]))
    return {verdict.id for entry in entries for verdict in entry.verdicts}


def _frame_at(picture: Picture, time_s: float) -> int:
    return int(np.abs([frame["time_s"] - time_s for frame in picture.frames]).argmin())
