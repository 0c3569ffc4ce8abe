"""What a run gathers for one sample's own fields."""

from dataclasses import dataclass, field
from typing import Any

from .names import RunFields
from .records import Record

# A sample holds 16 MB, and a listed box or proposal takes up to 400 bytes.
MAX_LISTED = 20_000
MAX_RECORDS = 4_000  # of up to 2 kB each. All of a video's findings go on one sample.


@dataclass
class SampleResults:
    score: float = 0.0
    issues: set[str] = field(default_factory=set)
    tracks: set[str] = field(default_factory=set)
    records: list[Record] = field(default_factory=list)
    proposals: list[dict[str, Any]] = field(default_factory=list)
    overflow: list[list[Any]] = field(default_factory=list)  # [finding id, *proposal], cut from its record

    def include(self, score: float, issue: str | None, track: str | None = None) -> None:
        """Counts a box or a finding in."""
        self.score = max(self.score, score)
        if issue:
            self.issues.add(issue)
        if track:
            self.tracks.add(track)

    def shorten(self, samples: dict[str, "SampleResults"]) -> int:
        """Cuts the findings' longest lists until a sample can hold them. Returns how many were cut.

        A proposal that is cut moves to the sample that it concerns, so that the fix stays whole.
        """
        before = list(map(_listed, self.records))
        if sum(before) <= MAX_LISTED:
            return 0
        lists = sorted((record[name] for record in self.records for name in ("boxes", "proposals")), key=len)
        room, whole = MAX_LISTED, [list(record["proposals"]) for record in self.records]
        for done, items in enumerate(lists):
            del items[max(1, room // (len(lists) - done)) :]
            room -= len(items)
        for record, proposals in zip(self.records, whole, strict=True):
            for row in proposals[len(record["proposals"]) :]:
                samples.get(row[1], SampleResults()).overflow.append([record["id"], *row])
        return sum(_listed(record) < was for record, was in zip(self.records, before, strict=True))

    def values(self, names: RunFields) -> dict[str, Any]:
        """By field; None for those that this sample should not have."""
        records = sorted(self.records, key=lambda record: (-record["priority"], record["id"]))
        overflow = {"overflow": self.overflow} if self.overflow else {}
        proposals = {"_cls": "Detections", "detections": self.proposals, **overflow}
        return {
            names.score: float(self.score),
            names.issues: sorted(self.issues),
            names.tracks: sorted(filter(None, self.tracks)),
            names.findings: records or None,
            names.queue_score: records[0]["priority"] if records else None,
            names.proposals: proposals if self.proposals or overflow else None,
        }


def _listed(record: Record) -> int:
    return len(record["boxes"]) + len(record["proposals"])
