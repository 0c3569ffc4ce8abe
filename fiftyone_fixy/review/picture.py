"""What an auditor is shown of a finding, as plain values that the panel and the plot both draw.

Shapes and points are in the axes of the sensor at the key frame, so a parked car stays put.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from ..dataset.review.surroundings import NearbyFrames
from ..engine import Model
from ..errors import FixyError
from ..geometry import HEIGHT, LENGTH, SE3, YAW, NDArrayFloat, footprint_iou, ground_position, wrap_angle
from ..scene import Finding, Source
from ..sensors import count_points
from .crops import Crop, best_camera, crop, share_hidden, share_in_picture
from .outlines import Plain, add_outlines, rounded

CURVE_STEPS = 48
GROUND_CLEARANCE_M = 0.3
# Rings round the object, in metres beyond its ends, and the most points that each may send.
POINT_BUDGET = ((1.0, 4000), (12.0, 8000), (120.0, 5000))
CROP_PX, STRIP_PX = (640, 480), (160, 120)
STRIP_FRAMES = 8
STACKED_FRAMES = 12  # each costs reading a cloud
STACKED_POINTS = 1000  # from each of them
STACK_MARGIN_M = 1.2  # round the boxes, to show what spills out of them
IN_PICTURE, ENOUGH_POINTS = 0.6, 5  # of a box, for its frame to be worth opening on
OPENINGS_TRIED = 4  # each costs reading a cloud
_PLACING = ("add", "change")


class Picture:
    def __init__(
        self, finding: Finding, window: NearbyFrames, sources: tuple[Source, ...], mended: bool = False
    ) -> None:
        """`mended` says that the labels have been put right, so that they are shown in place of the fix."""
        if finding.sample_id not in window.sample_ids:
            raise FixyError("The finding's key frame has been deleted")
        self.finding, self.sources, self._window = finding, sources, window
        self.key_frame = window.sample_ids.index(finding.sample_id)
        self.frames: list[Plain] = [
            {"number": number, "time_s": time_s - window.time_s[self.key_frame], "known": known}
            | {"boxes": [], "proposals": []}
            for number, time_s, known in zip(window.numbers, window.time_s, window.known, strict=True)
        ]
        self.is_3d, self.has_camera, self.classes = window.stored is not None, False, []
        if window.stored is None:
            fields = [source.field for source in sources]
            for box, label in window.own:
                entry = {"source": fields.index(box.field), "name": label, "own": True}
                self.frames[window.sample_ids.index(box.sample_id)]["boxes"].append(entry)
            return
        self._scene = scene = window.stored.scene
        self._load_points = lru_cache(1)(scene.load_points) if scene.load_points else None
        poses = scene.frames.world_from_frame
        world_from_frame = SE3(np.tile(np.eye(4), (len(self.frames), 1, 1)) if poses is None else poses)
        self._key_from_frame = world_from_frame[self.key_frame].inverse() @ world_from_frame
        add_outlines(self.frames, finding, window, self._key_from_frame, mended)
        self.has_camera = any(any(stream.calibration) for stream in scene.cameras)
        self.classes = sorted(
            {scene.classes[code] for code in np.unique(scene.boxes.class_code[scene.human])}
        )

    @property
    def span(self) -> tuple[int, int]:
        """The first and last frame concerned, as positions in `frames`."""
        first, last = np.searchsorted(self._window.time_s, self.finding.span_s).clip(0, len(self.frames) - 1)
        return min(int(first), self.key_frame), max(int(last), self.key_frame)

    @property
    def is_wide(self) -> bool:
        """Whether the finding concerns many objects."""
        return self._window.is_wide

    @cached_property
    def opening_frame(self) -> int:
        """The key frame, unless another frame of the fix shows the object where that one hardly does."""
        fixes = {
            frame: _anchor(own, np.array(shown["focus"]))
            for frame, shown in enumerate(self.frames)
            if (own := [box for box in shown["proposals"] if box["own"] and box.get("action") in _PLACING])
        }

        def is_cut_off(frame: int) -> bool:
            shape = self._in_frame(frame, [])[0]
            return self.has_camera and share_in_picture(self._scene.cameras, frame, shape) < IN_PICTURE

        def holds_points(frame: int) -> bool:
            points = self._cloud(frame, SE3.identity())
            return points is None or count_points(points, fixes[frame][None])[0] >= ENOUGH_POINTS

        def rank(frame: int) -> tuple[bool, bool, float]:
            range_m = float(np.hypot(*self._in_frame(frame, [])[0, :2]))
            return is_cut_off(frame), frame != self.key_frame, range_m

        key = self.key_frame
        if key not in fixes or (not is_cut_off(key) and holds_points(key)):
            return key
        return next(filter(holds_points, sorted(fixes, key=rank)[:OPENINGS_TRIED]), key)

    def subject(self, frame: int) -> list[float]:
        """The box that an auditor adjusts: the fix, or else the object's own box, or else its place."""
        shown = self.frames[frame]
        own = [box for box in shown["proposals"] + shown["boxes"] if box["own"]]
        return _anchor(own, np.array(shown["focus"])).tolist() if own else shown["focus"]

    def in_dataset(self, frame: int, shape: Sequence[float]) -> tuple[str, list[float]]:
        """The frame's sample, and a shape of this picture in that sample's stored coordinates."""
        assert self._window.stored is not None
        moved = self._key_from_frame[frame].untransform_boxes(np.array([shape], float))
        if (stored_from_scene := self._window.stored.stored_from_scene) is not None:
            moved = SE3(stored_from_scene[frame]).transform_boxes(moved)
        return self._window.sample_ids[frame], moved[0].tolist()

    def points(self, frame: int) -> NDArrayFloat | None:
        """(n, 3) lidar points from the frame's focus, thinned out with distance from it."""
        focus = np.array(self.frames[frame]["focus"]) if self.is_3d else None
        if focus is None or (points := self._cloud(frame, SE3.from_rotation(np.eye(3), -focus[:3]))) is None:
            return None
        beyond_m = np.abs(ground_position(points)) - focus[LENGTH] / 2
        ring = np.searchsorted([edge for edge, _ in POINT_BUDGET], beyond_m)
        kept = np.vstack([_at_most(most, points[ring == n]) for n, (_, most) in enumerate(POINT_BUDGET)])
        return kept if len(kept) else None

    def point_counts(self, frame: int) -> str:
        """In words, for the object's label and its fix, counted as a guideline does. Empty with no cloud."""
        if not self.is_3d or (points := self._cloud(frame, SE3.identity())) is None:
            return ""
        shown = self.frames[frame]
        named = {
            "label": [box for box in shown["boxes"] if self.sources[box["source"]].human],
            "fix": [box for box in shown["proposals"] if box.get("action") in _PLACING],
        }
        counts = [
            f"{count_points(points, _anchor(own, np.array(shown['focus']))[None])[0]:,} in the {name}"
            for name, boxes in named.items()
            if (own := [box for box in boxes if box["own"]])
        ]
        return f"Points: {', '.join(counts)}" if counts else ""

    def camera(self, frame: int, size_px: tuple[int, int] = CROP_PX) -> tuple[Crop, list[Plain]] | None:
        """The best camera's view of the object, and the box that each row of its edges draws."""
        if not self.has_camera:
            return None
        shown, key = self.frames[frame], self.frames[self.key_frame]
        at_key = best_camera(self._scene.cameras, self.key_frame, np.array(key["focus"]))
        boxes = [box for box in shown["boxes"] if box["own"] or self.sources[box["source"]].human]
        boxes += shown["proposals"]
        shapes = self._in_frame(frame, boxes)
        stream = best_camera(self._scene.cameras, frame, shapes[0], at_key.name if at_key else None)
        around = shapes[[True, *(box["own"] for box in boxes)]]
        if not stream or not (cropped := crop(stream, frame, around, shapes[1:], size_px)):
            return None
        stored, camera = self._scene.boxes, stream.calibration[frame]
        assert camera is not None
        labels = stored.shape[
            (stored.frame == frame) & self._scene.human
        ]  # far ones too, which are not drawn
        others = labels[footprint_iou(labels, np.tile(shapes[0], (len(labels), 1))) == 0]
        return replace(cropped, hidden=share_hidden(camera, shapes[0], others)), boxes

    def strip(self) -> list[tuple[int, Crop, list[Plain]]]:
        """Small crops of the object across its frames, each after its position in `frames`."""
        if not self.has_camera:
            return []
        in_sight = [
            frame
            for frame in self._telling_frames(STRIP_FRAMES)
            if best_camera(self._scene.cameras, frame, self._in_frame(frame, [])[0])
        ]
        views = ((frame, self.camera(frame, STRIP_PX)) for frame in _spread(in_sight, STRIP_FRAMES))
        return [(frame, *view) for frame, view in views if view]

    def stack(self) -> Plain | None:
        """The track's points and boxes from several frames, laid on one another in the object's own axes.

        The object is where the fix puts it, or else its box. So a sound track or fix gives a crisp shape.
        """
        if not self.is_3d:
            return None
        clouds, boxes, yaw = [], [], None
        for frame in _spread(self._stacked_frames(), STACKED_FRAMES):
            shown = self.frames[frame]
            own = [box for box in shown["proposals"] + shown["boxes"] if box["own"]]
            anchor = _anchor(own, np.array(shown["focus"]))
            yaw = anchor[YAW] if yaw is None else yaw + wrap_angle(anchor[YAW] - yaw, np.pi)
            turn = (0, 0, np.sin(yaw / 2), np.cos(yaw / 2))
            object_from_key = SE3.from_quaternion(turn, anchor[:3]).inverse()
            if (points := self._cloud(frame, object_from_key)) is not None:
                reach = anchor[LENGTH : HEIGHT + 1] / 2 + STACK_MARGIN_M
                clouds.append(_at_most(STACKED_POINTS, points[(np.abs(points) < reach).all(axis=1)]))
                shapes = object_from_key.transform_boxes(np.array([box["shape"] for box in own]))
                boxes += [box | {"shape": rounded(shape)} for box, shape in zip(own, shapes, strict=True)]
        if len(clouds) < 2:
            return None
        size = np.median([box["shape"][LENGTH : HEIGHT + 1] for box in boxes], axis=0)
        stacked, ground = np.vstack(clouds), GROUND_CLEARANCE_M - size[2] / 2
        if len(stacked):  # a far object may have no ground about it, and its lowest points are then its own
            ground = min(ground, ground_level(stacked))
        return {
            "points": stacked,
            "ground": ground,
            "boxes": boxes,
            "frames": len(clouds),
            "size": rounded(size),
        }

    def factors(self, model: Model | None) -> list[Plain]:
        factors = []
        for evidence in self.finding.evidence:
            curve = model.curve(self.finding.kind, evidence.name) if model else None
            factors.append(evidence._asdict() | {"curve": curve and _resampled(*curve)})
            factors[-1]["contribution"] = evidence.contribution or 0.0
        return factors

    def _in_frame(self, frame: int, boxes: list[Plain]) -> NDArrayFloat:
        """(1 + n, 7) its focus and these boxes, in that frame's own axes."""
        shapes = np.array([self.frames[frame]["focus"], *(box["shape"] for box in boxes)])
        return self._key_from_frame[frame].untransform_boxes(shapes)

    def _cloud(self, frame: int, target_from_key: SE3) -> NDArrayFloat | None:
        points = self._load_points(frame) if self._load_points else None
        if points is None or not len(points):
            return None
        return (target_from_key @ self._key_from_frame[frame]).transform_points(points)

    def _stacked_frames(self) -> list[int]:
        """For added boxes, only their frames: the points of labelled ones would fill an empty gap."""
        added = [
            frame
            for frame, shown in enumerate(self.frames)
            if any(box["own"] and box.get("action") == "add" for box in shown["proposals"])
        ]
        return added if len(added) > 1 else self._telling_frames(STACKED_FRAMES // 2)

    def _telling_frames(self, least: int) -> list[int]:
        """Those with a box on the object: in the finding's span and, where that is short, nearest to it."""
        first, last = self.span
        seen = [frame for frame, shown in enumerate(self.frames) if shown["seen"]]
        seen.sort(key=lambda frame: max(first - frame, frame - last, 0))
        return sorted(seen[: max(least, sum(first <= frame <= last for frame in seen))])


def ground_level(points: NDArrayFloat) -> float:
    """The height below which a picture's points are drawn faintly. The suspect's own floor may be wrong."""
    nearest = points[np.argsort(np.abs(ground_position(points)))[: len(points) // 3 + 1]]
    return float(np.percentile(nearest[:, 2], 10)) + GROUND_CLEARANCE_M


def _anchor(own: list[Plain], focus: NDArrayFloat) -> NDArrayFloat:
    """(7,) of the object's boxes in one frame, the fix, or else the first source's; the nearest of those."""

    def rank(box: Plain) -> tuple[bool, int, float]:
        return (
            box.get("action") == "delete",
            box.get("source", -1),
            float(np.hypot(*(focus - box["shape"])[:2])),
        )

    return np.array(min(own, key=rank)["shape"])


def _spread(frames: list[int], most: int) -> list[int]:
    return [frames[i] for i in np.linspace(0, len(frames) - 1, min(most, len(frames))).round().astype(int)]


def _at_most(most: int, points: NDArrayFloat) -> NDArrayFloat:
    return points[np.random.default_rng(0).choice(len(points), min(most, len(points)), replace=False)]


def _resampled(x: NDArrayFloat, y: NDArrayFloat) -> Plain | None:
    """The part of a density that can be seen, in few steps."""
    x, y = np.asarray(x, float), np.nan_to_num(np.asarray(y, float))
    if not len(visible := np.flatnonzero(y > 0.002 * y.max())):
        return None
    steps = np.linspace(x[max(visible[0] - 1, 0)], x[min(visible[-1] + 1, len(x) - 1)], CURVE_STEPS)
    return {"x": steps.tolist(), "y": np.interp(steps, x, y).tolist()}
