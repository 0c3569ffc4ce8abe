"""Whether to accept a delivery. The gate passes only what a run has checked."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from ...checks import Settings
from ...checks.registry import fatal_kinds
from ...dataset.connection import collection_of
from ...dataset.names import RunFields
from ...dataset.reading import read_scene
from ...dataset.runs import dataset_of, serialize_stages
from ...dataset.stamps import count_unset, data_stamp, is_stamped, stamped_counts
from ...errors import FixyError, Mention, Message, pass_option
from ...review.learning import standing_findings
from ...review.review import Review
from ...review.tagging import undismissed
from ...run.results import Results
from ...scene.counts import AuditCount
from ...tracking.coverage import covered_frames
from .coverage import WAIVERS, Coverage
from .density import Density

_MOST_SHOWN = 5  # of the findings that fail the gate on their own
_MOST_SET_ASIDE = 0.1  # of the labels that there would be without the limits that were inferred
_REPORTING = ("max_range_m", "region", "map_region", "classes", "class_map", "guideline")


@dataclass(frozen=True)
class GateReport:
    """True if it passed."""

    count: int  # findings that score `fail_above` or more, once the verdicts are heeded
    fail_above: float
    allow: int
    causes: tuple[str, ...]  # what fails it, however many findings are allowed

    @property
    def passed(self) -> bool:
        return self.count <= self.allow and not self.causes

    def __bool__(self) -> bool:
        return self.passed

    @property
    def message(self) -> Message:
        tally = (
            f"Findings that score {self.fail_above:g} or more: {self.count:,}, with {self.allow:,} allowed"
        )
        return Message.joined("\n- ", [f"{'Passed' if self.passed else 'Failed'}. {tally}", *self.causes])

    def __str__(self) -> str:
        return str(self.message)


def check_gate(
    results: Results, fail_above: float = 0.8, allow: int = 0, *, waive: str | Collection[str] = ()
) -> GateReport:
    """Judges the samples that an audit or a run of assertions was made or loaded with. Writes nothing.

    It fails if more than `allow` findings score `fail_above` or more. It also fails, with the cause, if a
    drive or frame is ruined, if something went unchecked or has changed since, or if the labels as a whole
    are at odds with the model. `waive` names the checks to do without: any of WAIVERS.
    """
    waived = [waive] if isinstance(waive, str) else list(waive)
    if unknown := [name for name in waived if name not in WAIVERS]:
        raise FixyError(f"The gate has no check {unknown[0]!r} to waive, only {', '.join(WAIVERS)}")
    if not (isinstance(fail_above, Real) and 0 <= fail_above <= 1):
        raise FixyError(f"fail_above must lie between 0 and 1, not {fail_above!r}")
    if not (isinstance(allow, Integral) and allow >= 0):
        raise FixyError(f"allow must be a whole number of findings, not {allow!r}")
    if fail_above < (kept := results.record.settings.get("min_score", 0)):
        again = pass_option("min_score", fail_above)
        raise FixyError(f"The run kept no finding under {kept:g}. Run it again, and ", again)
    run = Review(dataset_of(results.samples), results.key).current_run()
    shown = {finding.id for finding in results.findings} if serialize_stages(results.samples) else None
    count = sum(shown is None or finding.id in shown for finding in standing_findings(run, fail_above))
    fatal = fatal_kinds()
    ruinous = [(finding.scene, finding.reason) for finding in undismissed(results, kinds=fatal)]
    causes = [f"Scene {scene!r}: {reason}" for scene, reason in ruinous[:_MOST_SHOWN]]
    if len(ruinous) > _MOST_SHOWN:
        causes.append(f"{len(ruinous) - _MOST_SHOWN:,} more findings each fail the gate on their own.")
    causes += _unchecked(results, {scene for scene, _ in ruinous}, waived)
    return GateReport(count, float(fail_above), int(allow), tuple(causes))


def reporting_settings(stored: Mapping[str, Any]) -> Settings:
    """Those of a run's settings that say which labels it was asked about."""
    return Settings(**{name: stored[name] for name in _REPORTING if name in stored})


def _unchecked(results: Results, ruined: set[str], waived: Collection[str]) -> Iterator[str]:
    """Reads the scenes again, one at a time, since a run may have skipped them or be out of date."""
    if not results.complete:
        yield "The run is incomplete. Run it again."
    if results.task == "labels" and results.layout.label_field is None:
        yield "The run checked no labels: it has no label_field."
        return
    stored_settings, trusted = results.record.settings, results.record.given_model
    settings, model = reporting_settings(stored_settings), results.task == "labels" and results.model
    coverage, raised = Coverage(results.task, settings, trusted, waived), Counter[str]()
    density = Density(model.norms.calibration, settings, trusted) if model else None
    for piece in results.plan().scenes:
        collection = collection_of(piece)
        stored, counts = read_scene(collection, piece), None
        if is_stamped(collection, stored, results.key, data_stamp(stored)):
            counts = stamped_counts(collection, stored, results.key) if model else Counter()
        if not coverage.add(stored, counts, ruined=piece.name in ruined):
            continue
        if density:
            density.add(stored.scene)
        for name in stored_settings.get("assertions", ()):  # one that raises leaves no severity
            fed = covered_frames(stored.scene, Counter())[:, 0] & stored.scene.frames.in_view
            raised[name] += count_unset(collection, stored, fed, RunFields(results.key).severity(name))
    yield from coverage.causes()
    yield from density.causes() if density else ()
    aside = coverage.counts[AuditCount.SET_ASIDE]
    if model and not trusted and (share := aside / max(aside + coverage.asked_about, 1)) > _MOST_SET_ASIDE:
        yield Message(
            " ".join(
                [f"About {share:.0%} of the objects lie where nobody labelled.", *model.norms.area.notes()]
            ),
            *(" If that was agreed, ", pass_option("max_range_m"), ", ", Mention("region"), " or "),
            *(Mention("map_region"), " to the audit."),
        )
    for name, count in (+raised).items():
        yield f"The assertion {name} raised on {count:,} frames, so left them unchecked."
