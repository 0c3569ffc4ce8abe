"""Findings and their pictures as JSON for the panel."""

import base64
from io import BytesIO

import numpy as np

from ...checks.registry import fatal_kinds
from ...engine import Model
from ...geometry import NDArrayFloat
from ...review import Entry
from ...review.crops import Crop
from ...review.outlines import Plain
from ...review.picture import Picture, ground_level
from ...review.verdicts import UNREVIEWED
from ...scene import Finding

JPEG_QUALITY = 85


def row(entry: Entry) -> Plain:
    """Without scores, which a spot check must not show."""
    shown = ("id", "sample_id", "kind", "label", "scene", "reason", "frames")
    said = (verdict for verdict in entry.standing if verdict.status != UNREVIEWED)
    return {name: getattr(entry.finding, name) for name in shown} | {
        "whole": is_whole(entry.finding),
        "has_fix": bool(entry.finding.proposals),
        "verdict": entry.verdict,
        "said": [{name: getattr(v, name) for name in ("auditor", "status", "note", "label")} for v in said],
        "seen": [verdict.id for verdict in entry.verdicts],
    }


def is_whole(finding: Finding) -> bool:
    """Whether it is about a whole frame or drive, whatever the class of its key box."""
    return finding.kind in fatal_kinds()


def picture(picture: Picture, model: Model | None, frame: int | None = None) -> Plain:
    """All that the panel needs to show one frame. The object's neighbours come with each frame's sensors."""
    frame = picture.opening_frame if frame is None else frame
    plain = ("key_frame", "span", "is_3d", "has_camera", "classes")
    frames = [shown | _boxes(shown, own=True) for shown in picture.frames]
    for position, shown in enumerate(frames if picture.is_3d else ()):
        shown["subject"] = picture.subject(position)
    return {name: getattr(picture, name) for name in plain} | {
        "frames": frames,
        "opening_frame": frame,
        "sources": [vars(source) for source in picture.sources],
        "factors": picture.factors(model),
        "sensed": sensors(picture, frame),
    }


def sensors(picture: Picture, frame: int) -> Plain:
    view = picture.camera(frame)
    points, counts = _points(picture.points(frame)), picture.point_counts(frame)
    neighbours = [box for boxes in _boxes(picture.frames[frame], own=False).values() for box in boxes]
    return {"points": points, "counts": counts, "crop": view and _crop(*view), "neighbours": neighbours}


def whole_track(picture: Picture) -> Plain:
    stack = picture.stack()
    return {
        "strip": [_crop(crop, boxes) | {"frame": frame} for frame, crop, boxes in picture.strip()],
        "stack": stack and stack | {"points": _points(stack["points"], stack["ground"])},
    }


def _boxes(frame: Plain, own: bool) -> Plain:
    return {name: [box for box in frame[name] if box["own"] == own] for name in ("boxes", "proposals")}


def _crop(crop: Crop, boxes: list[Plain]) -> Plain:
    """An edge behind the camera is None, since JSON has no NaN."""
    jpeg = BytesIO()
    crop.image.save(jpeg, "JPEG", quality=JPEG_QUALITY)
    edges = [[None if np.isnan(edge).any() else edge.tolist() for edge in box] for box in crop.edges.round(1)]
    return {
        "caption": crop.caption,
        "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        "boxes": [box | {"edges": lines} for box, lines in zip(boxes, edges, strict=True)],
        "detections": [{"name": name, "corners": corners.tolist()} for name, corners in crop.detections],
    }


def _points(points: NDArrayFloat | None, ground: float | None = None) -> Plain | None:
    """Centimetres as little-endian int16, in base64."""
    if points is None or not len(points):
        return None
    xyz = (100 * points).round().clip(-32767, 32767).astype("<i2")
    ground = ground_level(points) if ground is None else ground
    return {"xyz": base64.b64encode(xyz.tobytes()).decode(), "ground": 100 * ground}
