"""Labels mended by machine, in a field of their own. Whatever auditors have decided is obeyed."""

from collections.abc import Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..dataset.claims import Claim
from ..dataset.connection import collection_of
from ..dataset.copies import MENDED_LABELS, CopiedField
from ..dataset.judged import judged_findings
from ..dataset.lifecycle import holding
from ..dataset.mended import ACTIONS, NOT_MADE, WORKED_ON, MendedWriter
from ..dataset.names import MEND_ISSUE, MEND_REASON
from ..dataset.reading import Contents
from ..dataset.reading.planning import plan_scenes
from ..dataset.reading.schema import slice_query
from ..dataset.reading.views import with_edits_of
from ..dataset.review.edits import MACHINE_MARK
from ..dataset.runs import RunRecord, computed_attributes, dataset_id, dataset_of, load_run, load_view
from ..errors import FixyError, Job, Message, pass_option
from ..options import FitOptions, MendOptions
from ..phrases import counted, some_of
from ..run.audit import heeding
from ..run.driver import Driver, Scoring
from ..run.options import contents_for, own_code, settings_of, stored_options, takes
from ..run.progress import Progress, Step
from ..run.runs import load_results
from ..run.scoring import Tally, fixes_in
from ..run.summary import count_notes
from .review import load_review

_FIRST_WITH_ESTIMATE = 3  # the version of a run whose model knows how far to trust each witness
_WHOLE_DRIVE = "bad_scene"
_ATTRIBUTES = {
    MEND_ISSUE: "The kind of mistake that was mended",
    MEND_REASON: "Why this box was added or changed",
    **dict.fromkeys(MACHINE_MARK, "Set on boxes that no labeller drew"),
}


@dataclass(frozen=True)
class Mended:
    """What mending did. The numbers count boxes."""

    field: str
    added: int
    changed: int
    dropped: int
    notes: list[str]

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        added = counted(self.added, "box", "boxes")
        done = f"Wrote {self.field}: {added} added, {self.changed:,} changed, {self.dropped:,} dropped."
        return Message.joined("\n- ", [done, *self.notes])


@takes(MendOptions)
def mend_labels(
    samples: SampleCollection, out_field: str, key: str = "fixy", *, progress: Progress = None, **options: Any
) -> Mended:
    """Copies an audited run's labels to a new field, with their likely mistakes mended.

    It needs no verdicts, and obeys those that there are. Boxes keep their ids and attributes, and each one
    that was added or changed says why in `mend_reason`. Frames outside a view are copied as they are.

    Raises:
        FixyError: with the cause, before anything is written.
    """
    return Mending(samples, out_field, key=key, **options).run(progress)


def check_out_field(samples: SampleCollection, out_field: str, key: str = "fixy") -> bool:
    """Refuses a run or a field that mending would refuse. Returns whether the field holds mended labels."""
    return _out_field(samples, load_run(samples, key), out_field).exists


def _out_field(samples: SampleCollection, record: RunRecord, name: str) -> CopiedField:
    if record.task != "labels" or not (labels := record.layout["label_field"]):
        raise FixyError(f"The run {record.key!r} audited no labels, so there are none to mend")
    if record.version < _FIRST_WITH_ESTIMATE:
        raise FixyError(f"An earlier release stored the run {record.key!r}. ", *_AUDIT_AGAIN)
    return CopiedField(dataset_of(samples), labels, Contents(), name, MENDED_LABELS)


_AUDIT_AGAIN = "Audit again with ", Job("compute_fixy"), ", which keeps the verdicts, and then mend"


class Mending(Driver[Mended]):
    """`mend_labels` as an iterable of steps."""

    _done_as = "Mended"

    def __init__(self, samples: SampleCollection, out_field: str, **options: Any) -> None:
        self._options = asked = MendOptions(out_field=out_field, **options)
        super().__init__(samples, asked)
        results = load_results(samples, asked.key)
        self._ruins = results.findings.where(kinds=_WHOLE_DRIVE)
        self._record, self._field = results.record, _out_field(samples, results.record, asked.out_field)
        if results.model is None:
            raise FixyError(f"This copy of the dataset lacks the model of {asked.key!r}. ", *_AUDIT_AGAIN)
        code = {name: own for name in ("spec", "bundler") if (own := getattr(asked, name)) is not None}
        self._settings = settings_of(
            FitOptions(**stored_options(results.layout, self._record.settings, code))
        )
        self._model = results.model.for_run(self._settings, results.layout.sources)
        view = with_edits_of(samples, load_view(samples, asked.key))
        self._plan = plan_scenes(view, results.layout, contents_for(self._settings)).pooled()
        self._own_code = bool(own_code(self._settings))

    def _holding(self) -> AbstractContextManager[Claim]:
        return holding(self._field.dataset, self._field.leaf)

    def _prepare(self) -> Generator[Step, None, Scoring]:
        yield Step(0.0, "Reading the verdicts")
        field, key = self._field, self._options.key
        judged, rulings = (
            judged_findings(field.dataset, self._record),
            load_review(field.dataset, key).rulings(),
        )
        computed = frozenset(field.stale | computed_attributes(field.dataset))
        self._writer = MendedWriter(field.source, field.name, key, computed, rulings, self._options.overwrite)
        model = self._model.taught(dataset_id(field.dataset), judged)
        self._settings = heeding(self._settings, judged)
        return Scoring(partial(fixes_in, model=model, settings=self._settings), self._writer.write)

    def _begin(self) -> None:
        self._field.declare(_ATTRIBUTES)

    def _finish(self, tally: Tally) -> Mended:
        in_slice = slice_query(self._field.dataset, self._plan.layout.group_slice)
        copied = self._writer.copy_the_rest(collection_of(self._plan.scenes[0]), in_slice)
        self._field.finish()
        counts, notes = self._plan.counts + tally.counts, list[str]()
        added, changed, dropped = (counts.pop(action, 0) for action in ACTIONS)
        if kept := counts.pop(WORKED_ON, 0):
            cause = (
                f"Kept {counted(kept, 'scene')} whose boxes in {self._field.name!r} have been edited since. "
            )
            notes.append(Message(cause, pass_option("overwrite", True), " to replace those too."))
        if left := counts.pop(NOT_MADE, 0):
            fixes = counted(left, "confirmed fix", "confirmed fixes")
            notes.append(f"Left out {fixes} whose labels have changed since, or which others overrule.")
        denied = {each.scene for each in self._settings.dismissed if each.kind == _WHOLE_DRIVE}
        if ruined := sorted({finding.scene for finding in self._ruins} - denied):
            notes.append(
                f"The audit of {some_of(ruined)} ended at a fault of the whole drive, so nothing else was "
                "mended there. Fix or dismiss that finding, then mend again."
            )
        if copied:
            notes.append(f"Copied {counted(copied, 'frame')} outside the view without mending.")
        return Mended(self._field.name, added, changed, dropped, notes + count_notes(sorted(counts.items())))
