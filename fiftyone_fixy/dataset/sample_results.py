"""What a run gathers for one sample's own fields."""

from dataclasses import dataclass, field
from typing import Any

from .names import RunFields
from .records import Record

# A sample holds 16 MB, and a listed box or proposal takes up to 400 bytes.
MAX_LISTED = 20_000


@dataclass
class SampleResults:
    score: float = 0.0
    issues: set[str] = field(default_factory=set)
    tracks: set[str] = field(default_factory=set)
    records: list[Record] = field(default_factory=list)
    proposals: list[dict[str, Any]] = field(default_factory=list)

    def include(self, score: float, issue: str | None, track: str | None = None) -> None:
        """Counts a box or a finding in."""
        self.score = max(self.score, score)
        if issue:
            self.issues.add(issue)
        if track:
            self.tracks.add(track)

    def shorten(self) -> int:
        """Cuts the findings' longest lists until a sample can hold them. Returns how many were cut."""
        before = list(map(_listed, self.records))
        if sum(before) <= MAX_LISTED:
            return 0
        lists = sorted((record[name] for record in self.records for name in ("boxes", "proposals")), key=len)
        room = MAX_LISTED
        for done, items in enumerate(lists):
            del items[max(1, room // (len(lists) - done)) :]
            room -= len(items)
        return sum(_listed(record) < was for record, was in zip(self.records, before, strict=True))

    def values(self, names: RunFields) -> dict[str, Any]:
        """By field; None for those that this sample should not have."""
        records = sorted(self.records, key=lambda record: (-record["priority"], record["id"]))
        return {
            names.score: float(self.score),
            names.issues: sorted(self.issues),
            names.tracks: sorted(self.tracks),
            names.findings: records or None,
            names.queue_score: records[0]["priority"] if records else None,
            names.proposals: {"_cls": "Detections", "detections": self.proposals} if self.proposals else None,
        }


def _listed(record: Record) -> int:
    return len(record["boxes"]) + len(record["proposals"])
