"""What an auditor is shown of a finding, as plain values that the panel and the plot both draw.

Shapes and points are in the axes of the sensor at the key frame, so a parked car stays put.
"""

from typing import Any

import numpy as np

from ..dataset.reading import StoredScene
from ..dataset.review.surroundings import Window
from ..engine import Model
from ..errors import FixyError
from ..geometry import LENGTH, YAW, Array, ground_position, transform_boxes, wrap_angle
from ..scene import NO_IDENTITY, BoxRef, Finding, Proposal, Source

NEIGHBOURS_M = 22.0
CURVE_STEPS = 48
GROUND_CLEARANCE_M = 0.3
# Rings round the object, in metres beyond its ends, and the most points that each may send.
POINT_BUDGET = ((1.0, 4000), (12.0, 8000), (120.0, 5000))

Plain = dict[str, Any]


class Picture:
    def __init__(self, finding: Finding, window: Window, sources: tuple[Source, ...]) -> None:
        if finding.sample_id not in window.sample_ids:
            raise FixyError("The finding's key frame has been deleted")
        self.finding, self.sources, self._window = finding, sources, window
        self.key_frame = window.sample_ids.index(finding.sample_id)
        self.frames: list[Plain] = [
            {"number": number, "time_s": time_s - window.time_s[self.key_frame], "known": known}
            | {"boxes": [], "proposals": []}
            for number, time_s, known in zip(window.numbers, window.time_s, window.known, strict=True)
        ]
        self._frame_of = dict(zip(window.sample_ids, self.frames, strict=True))
        self.is_3d = window.stored is not None
        if window.stored is None:
            self._add_flat_labels()
        else:
            self._key_from_frame = _key_from_frame(window.stored, self.key_frame)
            self._add_boxes(window.stored)

    @property
    def span(self) -> tuple[int, int]:
        """The first and last frame concerned, as positions in `frames`."""
        first, last = np.searchsorted(self._window.time_s, self.finding.span_s).clip(0, len(self.frames) - 1)
        return min(int(first), self.key_frame), max(int(last), self.key_frame)

    def points(self, frame: int) -> Array | None:
        """(n, 3) lidar points from the frame's focus, thinned out with distance from it."""
        stored = self._window.stored
        points = stored.scene.load_points(frame) if stored and stored.scene.load_points else None
        if points is None or not len(points):
            return None
        focus, move = np.array(self.frames[frame]["focus"]), self._key_from_frame[frame]
        points = points @ move[:3, :3].T + (move[:3, 3] - focus[:3])
        ring = np.searchsorted(
            [edge for edge, _ in POINT_BUDGET], np.abs(ground_position(points)) - focus[LENGTH] / 2
        )
        random = np.random.default_rng(0)
        kept = [
            random.permutation(np.flatnonzero(ring == n))[:most] for n, (_, most) in enumerate(POINT_BUDGET)
        ]
        return points[np.concatenate(kept)] if any(map(len, kept)) else None

    def factors(self, model: Model | None) -> list[Plain]:
        factors = []
        for evidence in self.finding.evidence:
            curve = model.curve(self.finding.kind, evidence.name) if model else None
            factors.append(evidence._asdict() | {"curve": curve and _resampled(*curve)})
            factors[-1]["contribution"] = evidence.contribution or 0.0
        return factors

    def _add_flat_labels(self) -> None:
        fields = [source.field for source in self.sources]
        for box, label in self._window.own:
            entry = {"source": fields.index(box.field), "name": label, "own": True}
            self._frame_of[box.sample_id]["boxes"].append(entry)

    def _add_boxes(self, stored: StoredScene) -> None:
        scene, boxes = stored.scene, stored.scene.boxes
        own, suspects = {label.box for label in self._window.own}, set(self.finding.boxes)
        shapes = transform_boxes(boxes.shape, self._key_from_frame[boxes.frame])
        refs = [
            BoxRef(self._window.sample_ids[frame], self.sources[source].field, str(label_id))
            for frame, source, label_id in zip(boxes.frame, boxes.source, boxes.label_id, strict=True)
        ]
        is_own = np.array([ref in own for ref in refs], bool)
        for proposal in self.finding.proposals:
            if proposal.sample_id in self._frame_of:
                name = f"fix: {_fix_words(self.finding.kind, proposal)}"
                if proposal.identity_from in refs:
                    name += _track_id(stored, refs.index(proposal.identity_from))
                entry = {
                    "name": name,
                    "action": proposal.action,
                    "shape": _rounded(self._shape(stored, proposal)),
                }
                self._frame_of[proposal.sample_id]["proposals"].append(entry)
        focus = self._follow(self._shape(stored, self.finding), shapes[is_own], boxes.frame[is_own])
        near = np.abs(ground_position(shapes) - ground_position(focus)[boxes.frame]) < NEIGHBOURS_M
        for row in np.flatnonzero(near | is_own).tolist():
            human, confidence = self.sources[boxes.source[row]].human, boxes.confidence[row]
            name = scene.classes[boxes.class_code[row]] + _track_id(stored, row)
            self.frames[boxes.frame[row]]["boxes"].append(
                {
                    "source": int(boxes.source[row]),
                    "name": f"{name} (ignored)" if boxes.ignored[row] else name,
                    "confidence": None if human or np.isnan(confidence) else round(float(confidence), 2),
                    "shape": _rounded(shapes[row]),
                    "ignored": bool(boxes.ignored[row]),
                    "own": bool(is_own[row]),
                    "suspect": refs[row] in suspects,
                }
            )
        for frame, shape, move in zip(self.frames, focus, self._key_from_frame, strict=True):
            frame["focus"] = _rounded(shape)
            frame["ego"] = (
                None if scene.in_world else _rounded(np.r_[move[:2, 3], np.arctan2(move[1, 0], move[0, 0])])
            )
            frame["seen"] = bool(frame["proposals"]) or any(box["own"] for box in frame["boxes"])

    def _follow(self, key_shape: Array, shapes: Array, frame_of_shape: Array) -> Array:
        """(f, 7): where to look in each frame. Outwards from the key frame, the nearest own box."""
        focus = np.tile(key_shape, (len(self.frames), 1))
        for step, end in ((1, len(self.frames)), (-1, -1)):
            for frame in range(self.key_frame + step, end, step):
                last = focus[frame] = focus[frame - step]
                proposed = [proposal["shape"] for proposal in self.frames[frame]["proposals"]]
                if len(choices := np.array([*shapes[frame_of_shape == frame], *proposed])):
                    nearest = choices[np.abs(ground_position(choices) - ground_position(last)).argmin()]
                    focus[frame, :3] = nearest[:3]
                    focus[frame, YAW] += wrap_angle(nearest[YAW] - last[YAW], np.pi)
        return focus

    def _shape(self, stored: StoredScene, box: Finding | Proposal) -> Array:
        shape = stored.to_sensor(box.sample_id, np.array([[*box.location, *box.dimensions, box.yaw]]))
        return transform_boxes(shape, self._key_from_frame[self._window.sample_ids.index(box.sample_id)])[0]


def ground_level(points: Array) -> float:
    """The height below which a picture's points are drawn faintly. The suspect's own floor may be wrong."""
    nearest = points[np.argsort(np.abs(ground_position(points)))[: len(points) // 3 + 1]]
    return float(np.percentile(nearest[:, 2], 10)) + GROUND_CLEARANCE_M


def _key_from_frame(stored: StoredScene, key_frame: int) -> Array:
    poses = stored.scene.frames.world_from_frame
    if poses is None:
        return np.tile(np.eye(4), (len(stored.scene.frames), 1, 1))
    return np.linalg.inv(poses[key_frame]) @ poses


def _fix_words(kind: str, proposal: Proposal) -> str:
    change = "redraw" if kind == "bad_box" else f"make it {proposal.label}"
    return {"add": f"add {proposal.label}", "change": change, "delete": "delete"}[proposal.action]


def _track_id(stored: StoredScene, row: int) -> str:
    if stored.id_attr is None or (code := stored.ids[stored.id_attr][0][row]) == NO_IDENTITY:
        return ""
    value = stored.ids[stored.id_attr][1][code]
    text = str(value["_id"] if isinstance(value, dict) else value)
    return f" #{text}" if len(text) <= 8 else f" #…{text[-4:]}"


def _resampled(x: Array, y: Array) -> Plain | None:
    """The part of a density that can be seen, in few steps."""
    x, y = np.asarray(x, float), np.nan_to_num(np.asarray(y, float))
    if not len(visible := np.flatnonzero(y > 0.002 * y.max())):
        return None
    steps = np.linspace(x[max(visible[0] - 1, 0)], x[min(visible[-1] + 1, len(x) - 1)], CURVE_STEPS)
    return {"x": steps.tolist(), "y": np.interp(steps, x, y).tolist()}


def _rounded(values: Array) -> list[float]:
    return values.round(3).tolist()
