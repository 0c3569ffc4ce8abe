"""Weak supervision: a model's output with the assertions' corrections applied."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..assertions.scenes import CHECKED
from ..dataset.connection import Address
from ..dataset.corrected import ADDED, CHANGED, DROPPED, CorrectedField
from ..dataset.lifecycle import holding
from .assertions import AssertionPlan, errors_of
from .driver import map_scenes
from .progress import Progress, Step, logger, run_steps
from .scoring import SceneJob
from .summary import count_notes
from .workers import Workers

USUAL_RULES = ("flicker", "appear")


@dataclass(frozen=True)
class Corrections:
    field: str  # where the corrected output is
    added: int
    dropped: int  # by a rule, or for lying under min_confidence
    changed: int
    errors: dict[str, str]  # by the name of each rule that failed
    notes: list[str]

    def __str__(self) -> str:
        edits = f"{self.added:,} labels added, {self.dropped:,} dropped, {self.changed:,} changed"
        failures = [f"The rule {name} {error}" for name, error in self.errors.items()]
        return "\n- ".join([f"Wrote {self.field}: {edits}.", *failures, *self.notes])


def correct_predictions(
    samples: SampleCollection,
    field: str = "predictions",
    out_field: str | None = None,
    rules: Any = USUAL_RULES,
    *,
    overwrite: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Corrections:
    """Copies a field to a new one, with the corrections that the rules propose.

    Labels that were added or changed name their rule in the attribute `correction`.

    Args:
        samples: a dataset, or a view that chooses what is corrected and written
        field: 3D or 2D detections, or classifications
        out_field: the new field; by default the field's name with "_corrected"
        rules: assertions whose edits to apply. By default flickers are filled and blips dropped.
        overwrite: replace what an earlier call wrote to `out_field`
        progress: True, False, None for FiftyOne's default, or a function that is given the progress bar
        **options: `run_assertions`' arguments for reading. Boxes under `min_confidence` are not copied.
    """
    run = CorrectionRun(samples, field, out_field, rules, overwrite=overwrite, **options)
    corrections = run_steps(iter(run), run.n_samples, progress)
    if corrections.errors:
        logger.warning("%s", corrections)
    elif progress is not False:
        logger.info("%s", corrections)
    return corrections


class CorrectionRun:
    """`correct_predictions` as an iterable of steps. Making one checks the input, and writes nothing."""

    def __init__(
        self,
        samples: SampleCollection,
        field: str = "predictions",
        out_field: str | None = None,
        rules: Any = USUAL_RULES,
        *,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        self._asked = AssertionPlan(samples, field, rules, **options)
        self._field = CorrectedField(self._asked.target, out_field, overwrite)
        self.n_samples = self._asked.plan.n_samples

    def __iter__(self) -> Generator[Step, None, Corrections]:
        plan, field = self._asked.plan.pooled(), self._field
        # FiftyOne validates each edited label, so the work stays in this process.
        with holding(self._asked.target.dataset, field.leaf) as claim, Workers(1).start(plan, True) as pool:
            field.declare()
            job = SceneJob(Address.of_fiftyone(), claim, self._asked.score, field.write)
            tally = yield from map_scenes(pool, (partial(job.run, s) for s in plan.scenes), len(plan.scenes))
            field.finish()
        errors, counts = field.errors | errors_of(tally), plan.counts + tally.counts
        added, dropped, changed, _ = (counts.pop(kind, 0) for kind in (ADDED, DROPPED, CHANGED, CHECKED))
        notes = plan.notes + count_notes(counts.items())
        return Corrections(field.name, added, dropped, changed, errors, notes)
