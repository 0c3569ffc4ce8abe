"""What a run did, inferred, skipped or lacked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..errors import Message
from ..phrases import counted


@dataclass(frozen=True)
class Summary:
    """Of the latest run under a key. Scenes that it left as they were are only in `counts`."""

    samples: int = 0
    scenes: int = 0
    boxes: int = 0
    seconds: float = 0.0
    findings: dict[str, int] = field(default_factory=dict)  # by kind
    counts: dict[str, int] = field(default_factory=dict)  # by description
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {name: dict(v) if isinstance(v, dict) else v for name, v in vars(self).items()}

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        kinds = sorted(self.findings.items(), key=lambda item: (-item[1], item[0]))
        by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
        boxes, samples = counted(self.boxes, "box", "boxes"), counted(self.samples, "sample")
        scored = f"Scored {boxes} in {samples} of {counted(self.scenes, 'scene')} in {self.seconds:.1f} s."
        found = counted(sum(self.findings.values()), "finding") + (f": {by_kind}." if kinds else ".")
        counts = count_notes(sorted(self.counts.items()))
        return Message.joined("\n- ", [f"{scored}\n{found}", *self.notes, *counts])


def count_notes(counts: Iterable[tuple[str, int]]) -> list[str]:
    return [f"{text[:1].upper()}{text[1:]}: {count:,}" for text, count in counts]
