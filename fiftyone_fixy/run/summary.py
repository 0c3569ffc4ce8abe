"""What a run did, inferred, skipped or lacked."""

from dataclasses import dataclass, field
from typing import Any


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
        kinds = sorted(self.findings.items(), key=lambda item: (-item[1], item[0]))
        by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
        return "\n".join(
            [
                f"Scored {_some(self.boxes, 'box', 'boxes')} in {_some(self.samples, 'sample', 'samples')} "
                f"of {_some(self.scenes, 'scene', 'scenes')} in {self.seconds:.1f} s.",
                _some(sum(self.findings.values()), "finding", "findings")
                + (f": {by_kind}." if kinds else "."),
                *(f"- {note}" for note in self.notes),
                *(
                    f"- {text[:1].upper()}{text[1:]}: {count:,}"
                    for text, count in sorted(self.counts.items())
                ),
            ]
        )


def _some(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
