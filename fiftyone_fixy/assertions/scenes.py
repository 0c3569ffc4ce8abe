"""Assertions on a whole scene. An assertion's hits on one object in adjacent frames are one finding."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..geometry import NDArrayFloat, NDArrayObject
from ..scene import NONE, CameraStream, Finding, Proposal, Scene, SceneResult
from ..tracking.coverage import covered_frames
from .checker import Checker, Report
from .frames import Camera, Outputs
from .hits import Add, Assertion, Drop, Edit, Hit, Sighting

CHECKED = "frames checked"
NO_OUTPUT = "frames passed over because the field is None"
NO_CAMERA = "frames without the camera's detections or calibration"


class SceneEdit(NamedTuple):
    """A rule's edit, with the scene's rows of the box that it changes or drops, or of those it is like."""

    rule: str
    edit: Edit
    rows: tuple[int, ...]


@dataclass(frozen=True)
class CheckedScene(SceneResult):
    edits: Mapping[int, list[SceneEdit]] = field(default_factory=dict)  # by frame


class _SceneHit(NamedTuple):
    frame: int
    hit: Hit
    rows: list[int]  # of the scene: those at fault, then their neighbours
    edits: list[SceneEdit]


def check_scene(
    scene: Scene, assertions: Sequence[Assertion], decoders: Mapping[str, Callable[[Any], Any]]
) -> CheckedScene:
    """Feeds the scene's one source to a checker. `decoders` turn stored inputs into what assertions see."""
    checker, counts, frames = Checker(assertions), Counter[str](), scene.frames
    counts[NO_OUTPUT] = int((frames.in_view & ~frames.known[:, 0]).sum())
    fed = np.flatnonzero(covered_frames(scene, counts)[:, 0]).tolist()
    starts = np.searchsorted(scene.boxes.frame, np.arange(len(frames) + 1)).tolist()
    reports = list(_reports(scene, checker, fed, starts, decoders))

    def rows(sightings: Sequence[Sighting]) -> tuple[int, ...]:
        return tuple(starts[fed[frame.number]] + int(row) for frame, row in sightings)

    severities = {check.name: np.full(len(frames), np.nan) for check in checker.assertions}
    hits, edits = [], dict[int, list[SceneEdit]]()
    for frame, report in zip(fed, reports, strict=True):
        if not frames.in_view[frame]:
            continue
        counts[NO_CAMERA] += bool(scene.cameras) and report.frame.camera is None
        for name, severity in report.severity.items():
            severities[name][frame] = np.nan if severity is None else severity
            counts[f"frames on which {name} fired"] += bool(severity)
        for hit in report.hits:
            own = [
                SceneEdit(hit.assertion, e, rows(e.like if isinstance(e, Add) else [(report.frame, e.row)]))
                for e in hit.edits
            ]
            seen = rows([*((report.frame, row) for row in hit.rows), *hit.neighbours])
            hits.append(_SceneHit(frame, hit, list(seen), own))
            edits.setdefault(frame, []).extend(own)
    counts[CHECKED] = checker.checked

    tracks = np.full(len(scene.boxes), None)
    for frame, report in zip(fed, reports, strict=True):
        if report.frame.output.box is not None:  # the tracker starts afresh on each unrelated frame
            origin = _digest(scene.name if scene.sequential else frames.sample_id[frame])
            tracks[starts[frame] : starts[frame + 1]] = [f"{origin}-{n}" for n in report.frame.track.tolist()]
    maker = _FindingMaker(scene, tracks)
    found = sorted(map(maker.finding, maker.streaks(hits, fed)), key=lambda pair: -pair[0].score)
    score, highest = np.zeros(len(tracks)), np.full(len(tracks), NONE)
    for position, (finding, its_rows) in reversed(list(enumerate(found))):
        score[its_rows], highest[its_rows] = finding.score, position
    failures = Counter({(name, checker.first_error[name]): n for name, n in checker.raised.items()})
    return CheckedScene([f for f, _ in found], score, tracks, highest, +counts, severities, failures, edits)


def _reports(
    scene: Scene, checker: Checker, fed: list[int], starts: list[int], decoders: Mapping[str, Any]
) -> Iterator[Report]:
    frames, boxes = scene.frames, scene.boxes
    outputs = Outputs(
        scene.class_names(),
        boxes.shape if boxes.shape.shape[1] else None,
        boxes.confidence,
        boxes.attributes,
        boxes.ignored | (~boxes.in_view & frames.in_view[boxes.frame]),
    )
    for frame in fed:
        given = {"sample_id": frames.sample_id[frame]} | {
            name: decoders[name](value) if name in decoders and value is not None else value
            for name, value in (scene.inputs[frame] if scene.inputs else {}).items()
        }
        pose = np.eye(4) if scene.in_world else None
        if frames.world_from_frame is not None:
            pose = frames.world_from_frame[frame]
        camera = _camera(scene.cameras[0], frame) if scene.cameras else None
        output = outputs.take(slice(starts[frame], starts[frame + 1]))
        yield from checker.step(output, float(frames.time_s[frame]), given, pose, camera)
        if not scene.sequential:
            yield from checker.flush()
    yield from checker.flush()


def _camera(stream: CameraStream, frame: int) -> Camera | None:
    calibration, seen = stream.calibration[frame], next(iter(stream.detections.values()), None)
    if calibration is None or seen is None or not seen.known[frame]:
        return None
    rows = slice(*np.searchsorted(seen.frame, [frame, frame + 1]))
    boxes = calibration.relative(seen.corners_px[rows])
    return Camera(Outputs(seen.label[rows], boxes, seen.confidence[rows]), calibration)


class _FindingMaker:
    def __init__(self, scene: Scene, tracks: NDArrayObject) -> None:
        self._scene, self._boxes, self._tracks = scene, scene.boxes, tracks
        self._labels = scene.class_names()
        self._prominence = _prominence(scene)
        self._ids: Counter[str] = Counter()

    def streaks(self, hits: list[_SceneHit], fed: list[int]) -> Iterator[list[_SceneHit]]:
        """A hit is about a track, about a class for a classifier, or else about its whole frame."""
        turn = {frame: number for number, frame in enumerate(fed)}
        latest: dict[tuple[str, ...], list[_SceneHit]] = {}
        for each in hits:
            key = each.hit.assertion, *(self._tracks[row] or self._labels[row] for row in each.rows[:1])
            if key in latest and turn[each.frame] - turn[latest[key][-1].frame] > self._scene.sequential:
                yield latest.pop(key)
            latest.setdefault(key, []).append(each)
        yield from latest.values()

    def finding(self, streak: list[_SceneHit]) -> tuple[Finding, list[int]]:
        frames, peak = self._scene.frames, max(streak, key=lambda each: each.hit.severity)
        hit, ends = peak.hit, [streak[0].frame, streak[-1].frame]
        rows = list(dict.fromkeys(row for each in (peak, *streak) for row in each.rows))
        label, box, track = "", None, None
        if peak.rows:
            label, box, track = self._labels[rows[0]], self._boxes.shape[rows[0]], self._tracks[rows[0]]
        added = next((edit for edit in (hit.absent, *hit.edits) if isinstance(edit, Add)), None)
        if added is not None and not len(hit.rows):
            label, box = added.label, added.box
        weight = hit.severity * (0.5 + self._prominence[peak.rows].mean() if peak.rows else 1)
        boxes = tuple(map(self._scene.box_ref, rows))
        first, last = ends if frames.number is None else frames.number[ends].tolist()
        location, dimensions, yaw = _place(box)
        # From stored ids alone, so that an edit elsewhere in the scene changes no other finding's.
        time_s = frames.time_s[peak.frame] * self._scene.sequential
        place = _digest(hit.assertion, frames.sample_id[peak.frame], time_s, boxes[:1])
        self._ids[place] += 1
        finding = Finding(
            id=_digest(place, self._ids[place]),
            kind=hit.assertion,
            score=float(weight / (1 + weight)),
            priority=float(weight / (1 + weight)),
            reason=str(hit.reason) or f"{hit.assertion} fired with a severity of {hit.severity:.3g}",
            scene=self._scene.name,
            track=track or "",
            label=str(label),
            boxes=boxes,
            sample_id=frames.sample_id[peak.frame],
            location=location,
            dimensions=dimensions,
            yaw=yaw,
            time_s=float(frames.time_s[peak.frame]),
            span_s=(float(frames.time_s[ends[0]]), float(frames.time_s[ends[1]])),
            frames=(first, last),
            proposals=tuple(p for each in streak for p in self._proposals(each)),
        )
        return finding, rows

    def _proposals(self, each: _SceneHit) -> Iterator[Proposal]:
        """The edits to 3D boxes and the box that is absent, for the App to draw."""
        if self._boxes.shape.shape[1] != 7:
            return
        sample_id, absent = self._scene.frames.sample_id[each.frame], each.hit.absent
        if absent is not None and absent not in each.hit.edits:
            yield Proposal("add", sample_id, str(absent.label), *_place(absent.box))
        for _, edit, rows in each.edits:
            if isinstance(edit, Add):
                yield Proposal("add", sample_id, str(edit.label), *_place(edit.box))
                continue
            (row,) = rows
            label, box, target = self._labels[row], self._boxes.shape[row], self._scene.box_ref(row)
            if isinstance(edit, Drop):
                yield Proposal("delete", sample_id, label, *_place(box), target)
            elif edit.box is not None or "label" in edit.values:
                place = _place(box if edit.box is None else edit.box)
                yield Proposal("change", sample_id, str(edit.values.get("label", label)), *place, target)


def _prominence(scene: Scene) -> NDArrayFloat:
    """(n,) 0 to 1: how sure the model is of each box and how large it looks, as ranks within the scene."""
    shape, measures = scene.boxes.shape, [scene.boxes.confidence]
    if shape.shape[1] == 4:
        measures.append(shape[:, 2] * shape[:, 3])
    elif shape.shape[1] == 7:
        range_m = 1.0 if scene.in_world else np.hypot(shape[:, 0], shape[:, 1]).clip(1)
        measures.append(np.cbrt(shape[:, 3:6].prod(axis=1)) / range_m)
    ranks = [(rankdata(m, nan_policy="omit") - 0.5) / max(np.isfinite(m).sum(), 1) for m in measures]
    return np.asarray(np.nan_to_num(ranks, nan=0.5).mean(axis=0))


def _place(box: Any) -> tuple[Any, Any, float]:
    """Location, dimensions and yaw. A 2D box has no depth, and no box has zeros."""
    values = [0.0] * 4 if box is None or not len(box) else [float(value) for value in box]
    if len(values) == 7:
        return tuple(values[:3]), tuple(values[3:6]), values[6]
    left, top, width, height = values
    return (left + width / 2, top + height / 2, 0.0), (width, height, 0.0), 0.0


def _digest(*parts: object) -> str:
    return blake2b("/".join(map(str, parts)).encode(), digest_size=6).hexdigest()
