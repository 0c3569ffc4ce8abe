"""Weak supervision: a model's output with the assertions' corrections applied."""

from collections.abc import Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..assertions.scenes import CHECKED
from ..dataset.claims import Claim
from ..dataset.corrected import ADDED, CHANGED, CORRECTION, DROPPED, CorrectedField
from ..dataset.lifecycle import holding
from ..dataset.reading.target import find_target
from ..errors import FixyError, Message, pass_option
from ..options import WorkerOptions
from ..phrases import counted
from .assertions import AssertionPlan, errors_of
from .driver import Driver, Scoring
from .progress import Progress, Step, logger
from .scoring import Tally
from .summary import count_notes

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
        return str(self.message)

    @property
    def message(self) -> Message:
        edits = f"{counted(self.added, 'label')} added, {self.dropped:,} dropped, {self.changed:,} changed"
        failures = [f"The rule {name} {error}" for name, error in self.errors.items()]
        return Message.joined("\n- ", [f"Wrote {self.field}: {edits}.", *failures, *self.notes])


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
    corrections = CorrectionRun(samples, field, out_field, rules, overwrite=overwrite, **options).run(
        progress
    )
    if corrections.errors:
        logger.warning(
            "Rules failed: %s", ", ".join(f"{n} {error}" for n, error in corrections.errors.items())
        )
    return corrections


def check_out_field(samples: SampleCollection, field: str, out_field: str | None) -> bool:
    """Refuses a field that corrections may not go to. Returns whether it holds earlier ones."""
    return CorrectedField(find_target(samples, field, None), out_field).exists


class CorrectionRun(Driver[Corrections]):
    """`correct_predictions` as an iterable of steps."""

    _done_as = "Corrected"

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
        # FiftyOne validates each edited label, so the work stays in this process.
        super().__init__(samples, WorkerOptions(num_workers=1))
        self._field = CorrectedField(find_target(samples, field, options.get("group_slice")), out_field)
        if self._field.exists and not overwrite:
            earlier = f"{self._field.name!r} holds earlier corrections. "
            raise FixyError(earlier, pass_option("overwrite", True), ", or choose another name")
        self._asked = AssertionPlan(samples, field, rules, **options)
        self._plan = self._asked.plan.pooled()

    def _holding(self) -> AbstractContextManager[Claim]:
        return holding(self._field.dataset, self._field.leaf)

    def _prepare(self) -> Generator[Step, None, Scoring]:
        yield Step(0.0, "Checking")
        return Scoring(self._asked.score, self._field.write)

    def _begin(self) -> None:
        self._field.declare({CORRECTION: "The rule that added or changed it"})

    def _finish(self, tally: Tally) -> Corrections:
        self._field.finish()
        errors, counts = self._field.errors | errors_of(tally), self._plan.counts + tally.counts
        added, dropped, changed, _ = (counts.pop(kind, 0) for kind in (ADDED, DROPPED, CHANGED, CHECKED))
        notes = self._plan.notes + count_notes(counts.items())
        return Corrections(self._field.name, added, dropped, changed, errors, notes)
