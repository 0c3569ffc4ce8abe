"""From one sequence's hits to findings: an assertion's hits on one object in adjacent frames are one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from ..assertions import Add, Change, Drop, Frame, Hit, Report
from ..assertions.hits import Sighting
from ..dataset.assertions.marks import Marks
from ..dataset.assertions.sequences import StoredFrame, StoredSequence
from ..dataset.fields import FRAMES
from ..scene import BoxRef, Finding, Proposal

# A sample holds 16 MB, and a video's findings all go on one sample.
MOST_FINDINGS_ON_SAMPLE = 1_000
MOST_BOXES_LISTED = 2_000
MOST_BOXES_LISTED_IN_VIDEO = 50
UNLISTED = "findings left out of the queue, past the 1,000 highest of a sample"

Spell = list[tuple[Frame, Hit]]


@dataclass(frozen=True)
class Marker:
    field: str
    sequence: StoredSequence
    stored_as: Callable[[Frame], StoredFrame]

    def mark(self, checked: list[tuple[StoredFrame, Report | None]]) -> list[Marks]:
        marks = {stored: Marks(stored) for stored, _ in checked}
        shown = []
        for stored, report in checked:
            if report is not None:
                marks[stored].severity = report.severity
                marks[stored].tracks = [
                    self._track(report.frame, row) for row in range(len(stored.positions))
                ]
                shown += [report] * stored.in_view
        found = [(self._finding(spell), spell) for spell in self._spells(shown)]
        room: dict[Any, int] = {}
        for finding, spell in sorted(found, key=lambda pair: -pair[0].score):
            room[finding.sample_id] = room.get(finding.sample_id, MOST_FINDINGS_ON_SAMPLE) - 1
            if room[finding.sample_id] >= 0:
                marks[self.stored_as(_peak(spell)[0])].keyed.append(finding)
            sightings = _sightings(spell)
            for frame, row in sightings:
                marks[self.stored_as(frame)].on_rows.setdefault(row, finding)
            for frame in {frame for frame, _ in (*spell, *sightings)}:
                marks[self.stored_as(frame)].concerned.append(finding)
        return list(marks.values())

    def _spells(self, reports: list[Report]) -> Iterator[Spell]:
        latest: dict[tuple[Any, ...], Spell] = {}
        for report in reports:
            for hit in report.hits:
                key = hit.assertion, *self._subject(report.frame, hit)
                spell = latest.get(key)
                if spell and report.frame.number - spell[-1][0].number > self.sequence.sequential:
                    yield latest.pop(key)
                latest.setdefault(key, []).append((report.frame, hit))
        yield from latest.values()

    def _subject(self, now: Frame, hit: Hit) -> tuple[str, ...]:
        """What a hit is about: a track, a class for a classifier, or nothing for the whole frame."""
        return tuple(self._track(f, row) or f.output.label[row] for f, row in _sightings([(now, hit)])[:1])

    def _track(self, frame: Frame, row: int) -> str | None:
        if frame.output.box is None:
            return None
        # The tracker starts afresh on each unrelated frame.
        origin = self.sequence.name if self.sequence.sequential else self.stored_as(frame).sample_id
        return _digest(origin, frame.track[row])

    def _finding(self, spell: Spell) -> Finding:
        now, hit = _peak(spell)
        stored, first, last = (self.stored_as(frame) for frame in (now, spell[0][0], spell[-1][0]))
        sightings = list(dict.fromkeys(_sightings([(now, hit), *spell])))
        added = next((edit for edit in hit.edits if isinstance(edit, Add)), None)
        label, box, track = "", None, ""
        if subject := _sightings([(now, hit)]):
            frame, row = subject[0]
            label, box, track = frame.output.label[row], _box(frame, row), self._track(frame, row) or ""
        if added is not None and not len(hit.rows):
            label, box = added.label, added.box
        location, dimensions, yaw = _place(box)
        listed = MOST_BOXES_LISTED_IN_VIDEO if self.field.startswith(FRAMES) else MOST_BOXES_LISTED
        score = hit.severity / (1 + hit.severity)
        return Finding(
            id=_digest(stored.document["_id"], hit.assertion, *self._subject(now, hit)),
            kind=hit.assertion,
            score=float(score),
            priority=float(score),
            reason=str(hit.reason) or f"{hit.assertion} fired with a severity of {hit.severity:.3g}",
            scene=self.sequence.name,
            track=track,
            label=str(label),
            boxes=tuple(self._ref(*sighting) for sighting in sightings[:listed]),
            sample_id=str(stored.sample_id),
            location=location,
            dimensions=dimensions,
            yaw=yaw,
            time_s=stored.time_s,
            span_s=(first.time_s, last.time_s),
            frames=(first.number, last.number),
            proposals=tuple(self._proposals(spell[:listed])),
        )

    def _proposals(self, spell: Spell) -> Iterator[Proposal]:
        """The edits to 3D boxes, for the review panel to draw."""
        for frame, hit in spell:
            sample_id = str(self.stored_as(frame).sample_id)
            for edit in hit.edits if frame.output.box is not None and frame.output.box.shape[1] == 7 else ():
                if isinstance(edit, Add):
                    yield Proposal("add", sample_id, str(edit.label), *_place(edit.box))
                    continue
                label, box, target = (
                    frame.output.label[edit.row],
                    _box(frame, edit.row),
                    self._ref(frame, edit.row),
                )
                if isinstance(edit, Drop):
                    yield Proposal("delete", sample_id, label, *_place(box), target)
                elif isinstance(edit, Change) and (edit.box is not None or "label" in edit.values):
                    place = _place(box if edit.box is None else edit.box)
                    yield Proposal("change", sample_id, str(edit.values.get("label", label)), *place, target)

    def _ref(self, frame: Frame, row: int) -> BoxRef:
        stored = self.stored_as(frame)
        return BoxRef(str(stored.sample_id), self.field, str(stored.label(row).get("_id")))


def _peak(spell: Spell) -> tuple[Frame, Hit]:
    return max(spell, key=lambda pair: pair[1].severity)


def _sightings(spell: Spell) -> list[Sighting]:
    return [
        seen for frame, hit in spell for seen in (*((frame, int(row)) for row in hit.rows), *hit.neighbours)
    ]


def _box(frame: Frame, row: int) -> Any:
    return None if frame.output.box is None else frame.output.box[row]


def _place(box: Any) -> tuple[Any, Any, float]:
    """Location, dimensions and yaw. A 2D box has no depth, and no box has zeros."""
    values = [0.0] * 4 if box is None else [float(value) for value in box]
    if len(values) == 7:
        return tuple(values[:3]), tuple(values[3:6]), values[6]
    left, top, width, height = values
    return (left + width / 2, top + height / 2, 0.0), (width, height, 0.0), 0.0


def _digest(*parts: object) -> str:
    return blake2b("/".join(map(str, parts)).encode(), digest_size=6).hexdigest()
