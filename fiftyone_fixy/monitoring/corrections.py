"""Weak supervision: a model's output with the assertions' corrections applied."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..dataset.assertions.corrected import CorrectedField
from ..dataset.lifecycle import explain_lost_database
from ..dataset.updates import write_updates
from ..run.progress import Progress, logger
from .feed import EDITED, Feed, Steps, with_progress

USUAL_RULES = ("flicker", "appear")

_FRAMES_A_WRITE = 200


@dataclass(frozen=True)
class Corrections:
    field: str  # where the corrected output is
    added: int
    dropped: int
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
        **options: `run_assertions`' arguments for reading. Labels under `min_confidence` are not copied.
    """
    steps = correction_steps(samples, field, out_field, rules, overwrite=overwrite, **options)
    corrections = with_progress(steps, progress)
    if corrections.errors:
        logger.warning("%s", corrections)
    elif progress is not False:
        logger.info("%s", corrections)
    return corrections


def correction_steps(
    samples: SampleCollection,
    field: str = "predictions",
    out_field: str | None = None,
    rules: Any = USUAL_RULES,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Steps[Corrections]:
    """`correct_predictions` one sequence at a time, for a caller that shows progress its own way."""
    feed = Feed(samples, field, rules, **options)
    target, sequences = feed.target, feed.sequences
    name = f"{target.path.replace('.', '_')}_corrected" if out_field is None else out_field
    corrected = CorrectedField(target, name, feed.reader, overwrite)
    with explain_lost_database():
        corrected.declare()
        for done, sequence in enumerate(sequences.all, start=1):
            updates = (
                corrected.update(frame, report.hits if report else (), feed.stored_as)
                for frame, report in feed.reports(sequence, [target.path])
                if frame.in_view
            )
            while batch := list(islice(updates, _FRAMES_A_WRITE)):
                sequences.counts[EDITED] += write_updates(target.collection, batch)
            yield feed.step(done)
        corrected.finish()
    notes = sequences.notes + [
        f"{text.capitalize()}: {count:,}" for text, count in (+sequences.counts).items()
    ]
    added, dropped, changed = (corrected.counts[kind] for kind in ("added", "dropped", "changed"))
    return Corrections(corrected.name, added, dropped, changed, corrected.errors | feed.checker.errors, notes)
