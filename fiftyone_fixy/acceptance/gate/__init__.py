"""Whether to accept a delivery. The gate passes only what a run has checked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from ...checks import Settings
from ...checks.broken_rule import UNCOUNTED, UNRANGED
from ...checks.registry import fatal_kinds
from ...dataset.connection import collection_of
from ...dataset.names import RunFields
from ...dataset.reading import read_scene
from ...dataset.stamps import count_unset, data_stamp, is_stamped
from ...errors import FixyError
from ...review.tagging import undismissed
from ...run.results import Results
from ...tracking.coverage import covered_frames
from .coverage import Coverage
from .density import Density

_MOST_SHOWN = 5  # of the findings that fail the gate on their own
_REPORTING = ("max_range_m", "region", "classes", "guideline")


@dataclass(frozen=True)
class GateReport:
    """True if it passed."""

    count: int  # findings that score `fail_above` or more, less those that auditors dismissed
    fail_above: float
    allow: int
    causes: tuple[str, ...]  # what fails it, however many findings are allowed

    @property
    def passed(self) -> bool:
        return self.count <= self.allow and not self.causes

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        tally = (
            f"Findings that score {self.fail_above:g} or more: {self.count:,}, with {self.allow:,} allowed"
        )
        return "\n- ".join([f"{'Passed' if self.passed else 'Failed'}. {tally}", *self.causes])


def check_gate(results: Results, fail_above: float = 0.8, allow: int = 0) -> GateReport:
    """Judges the samples that an audit or a run of assertions was made or loaded with. Writes nothing.

    It fails if more than `allow` findings score `fail_above` or more. It also fails, with the cause, if a
    drive or frame is ruined, if something went unchecked or has changed since, or if the labels as a whole
    are at odds with the model.
    """
    if not (isinstance(fail_above, Real) and 0 <= fail_above <= 1):
        raise FixyError(f"fail_above must lie between 0 and 1, not {fail_above!r}")
    if not (isinstance(allow, Integral) and allow >= 0):
        raise FixyError(f"allow must be a whole number of findings, not {allow!r}")
    if fail_above < (kept := results.record.settings.get("min_score", 0)):
        raise FixyError(f"The run kept no finding under {kept:g}. Run it again with min_score={fail_above:g}")
    count = sum(1 for _ in undismissed(results, min_score=fail_above))
    fatal = fatal_kinds()
    ruinous = [(finding.scene, finding.reason) for finding in undismissed(results, kinds=fatal)]
    causes = [f"Scene {scene!r}: {reason}" for scene, reason in ruinous[:_MOST_SHOWN]]
    if len(ruinous) > _MOST_SHOWN:
        causes.append(f"{len(ruinous) - _MOST_SHOWN:,} more findings each fail the gate on their own.")
    causes += _unchecked(results, {scene for scene, _ in ruinous})
    return GateReport(count, float(fail_above), int(allow), tuple(causes))


def reporting_settings(stored: Mapping[str, Any]) -> Settings:
    """Those of a run's settings that say which labels it was asked about."""
    return Settings(**{name: stored[name] for name in _REPORTING if name in stored})


def _unchecked(results: Results, ruined: set[str]) -> Iterator[str]:
    """Reads the scenes again, one at a time, since a run may have skipped them or be out of date."""
    if not results.complete:
        yield "The run is incomplete. Run it again."
    if results.task == "labels" and results.layout.label_field is None:
        yield "The run checked no labels: it has no label_field."
        return
    for cause in sorted(results.summary.counts.keys() & {UNCOUNTED, UNRANGED}):
        yield f"The guideline was not fully checked. There are {results.summary.counts[cause]:,} {cause}."
    stored_settings = results.record.settings
    settings = reporting_settings(stored_settings)
    coverage, density, raised = Coverage(results.task, settings), None, Counter[str]()
    if results.task == "labels" and results.model:
        density = Density(results.model.norms.calibration, settings, trusted=results.record.given_model)
    for piece in results.plan().scenes:
        collection = collection_of(piece)
        stored = read_scene(collection, piece)
        if not coverage.add(stored, is_stamped(collection, stored, results.key, data_stamp(stored))):
            continue
        if density and piece.name not in ruined:
            density.add(stored.scene)
        for name in stored_settings.get("assertions", ()):  # one that raises leaves no severity
            fed = covered_frames(stored.scene, Counter())[:, 0] & stored.scene.frames.in_view
            raised[name] += count_unset(collection, stored, fed, RunFields(results.key).severity(name))
    yield from coverage.causes()
    yield from density.causes() if density else ()
    for name, count in (+raised).items():
        yield f"The assertion {name} raised on {count:,} frames, so left them unchecked."
