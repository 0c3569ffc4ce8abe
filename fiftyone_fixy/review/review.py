"""Reviewing a run's findings from Python. The panel calls the same methods."""

import getpass
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import fiftyone as fo

from ..aside import write_text
from ..dataset.review.adjusting import GivenBox
from ..dataset.review.counts import count_by_attributes
from ..dataset.review.extent import samples_of
from ..dataset.review.findings import Selection
from ..dataset.review.fixing import Rulings
from ..dataset.review.ledger import AppliedFix, Ledger
from ..dataset.review.tags import check_tag, restore_tags
from ..dataset.review.verdicts import Verdict
from ..dataset.review.views import samples_view
from ..dataset.runs import find_run, load_run
from ..errors import FixyError
from ..scene import Finding
from ..scene.findings import check_order
from . import handoff
from .auditor import Auditor
from .breakdown import break_down
from .fixes import FixReport, apply_fixes, find_reverted_again, revert_fixes, rulings_by_scene, was_relabelled
from .learning import taught_model
from .picture import Picture
from .queue import queue_page
from .run import ReviewedRun
from .verdicts import (
    CONFIRMED,
    DISMISSED,
    DISPUTED,
    RELABEL_TAG,
    SKIPPED,
    STATUSES,
    UNREVIEWED,
    Entry,
)

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_NOTE_CHARACTERS = 10_000

Names = str | Collection[str] | None


@dataclass(frozen=True)
class Progress:
    """How many of the run's findings have each verdict."""

    total: int
    confirmed: int
    dismissed: int
    skipped: int
    disputed: int

    @property
    def reviewed(self) -> int:
        return self.confirmed + self.dismissed

    @property
    def share_confirmed(self) -> float | None:
        return self.confirmed / self.reviewed if self.reviewed else None


class Review:
    """One auditor's handle on a run. Every call sees the latest run and everybody's verdicts."""

    def __init__(
        self, dataset: fo.Dataset, key: str, auditor: str | None = None, tag: str = RELABEL_TAG
    ) -> None:
        check_tag(tag)
        self.dataset, self.key, self.auditor, self.tag = dataset, key, auditor or _login(), tag
        self._ledger, self._auditor = Ledger(dataset), Auditor(self.auditor, tag)
        self._run: ReviewedRun | None = None
        if self._has_finished_run() or not self._fixes([]):  # fixes can be reverted without their run
            self.current_run()

    def current_run(self) -> ReviewedRun:
        record = load_run(self.dataset, self.key)
        if self._run is None or record != self._run.record:
            self._run = ReviewedRun(self.dataset, record, self._ledger)
        return self._run

    def queue(
        self,
        limit: int | None = 50,
        offset: int = 0,
        *,
        verdicts: Names = UNREVIEWED,
        kinds: Names = None,
        labels: Names = None,
        scenes: Names = None,
        min_score: float = 0.0,
        learn: bool = True,
        order: str = "priority",
    ) -> list[Entry]:
        """A page of findings by "priority" or "score". Each filter takes a name, several, or None for all.

        With `learn`, a list of only unreviewed findings is re-ranked from the verdicts so far.
        """
        wanted = set(STATUSES if verdicts is None else _names(verdicts) or ())
        if unknown := wanted - set(STATUSES):
            raise FixyError(f"verdicts takes any of {STATUSES}, not {sorted(unknown)}")
        check_order(order)
        if offset < 0 or (limit is not None and limit < 0):
            raise FixyError(f"limit and offset cannot be negative, as {min(offset, limit or 0)} is")
        selection = Selection(_names(kinds), _names(labels), _names(scenes), min_score)
        rows = slice(offset, None if limit is None else offset + limit)
        return queue_page(self.current_run(), selection, wanted, rows, order, learn)

    def judged(self, verdicts: Names = None) -> list[Entry]:
        """The findings that have verdicts, including those that the latest run no longer reports."""
        wanted = _names(verdicts)
        return [e for e in self.current_run().verdicts.entries() if wanted is None or e.verdict in wanted]

    def entry(self, finding: Finding | Entry) -> Entry:
        """The finding with its verdicts as they are now."""
        return self.current_run().entry(_finding(finding))

    def finding(self, finding_id: str, sample_id: str) -> Finding:
        """The finding with this id and key frame."""
        return self.current_run().finding(finding_id, sample_id)

    def progress(self) -> Progress:
        counts = count_by_attributes(self.dataset, self.key, ["kind"])
        return Progress(sum(count.findings for count in counts.values()), **self.tally())

    def tally(self) -> dict[str, int]:
        """The part of `progress` that needs no pass over the findings."""
        counts = Counter(entry.verdict for entry in self.judged() if entry.still_found)
        return {status: counts[status] for status in (CONFIRMED, DISMISSED, SKIPPED, DISPUTED)}

    def confirm(self, finding: Finding | Entry, *, note: str = "", label: str | None = None) -> Verdict:
        """It is a mistake. Tags its samples and boxes. `label` is the class that its fix should give."""
        return self.decide(finding, CONFIRMED, note=note, label=label)

    def dismiss(self, finding: Finding | Entry, *, note: str = "") -> Verdict:
        """It is a false alarm."""
        return self.decide(finding, DISMISSED, note=note)

    def skip(self, finding: Finding | Entry, *, note: str = "") -> Verdict:
        """Sets it aside, and learns nothing from it. A decision that was made before stands."""
        return self.decide(finding, SKIPPED, note=note)

    def decide(
        self,
        finding: Finding | Entry,
        status: str,
        *,
        note: str = "",
        label: str | None = None,
        known: Sequence[str] | None = None,
        id: str | None = None,
    ) -> Verdict:
        """Replaces the verdicts whose ids are `known`: by default an Entry's own, or all of a Finding's.

        If another auditor has meanwhile decided otherwise, both verdicts stand and it is disputed.
        """
        if status not in (CONFIRMED, DISMISSED, SKIPPED):
            raise FixyError(f"A verdict is {CONFIRMED!r}, {DISMISSED!r} or {SKIPPED!r}, not {status!r}")
        check_note(note)
        if label is not None and not (status == CONFIRMED and isinstance(label, str) and label.strip()):
            raise FixyError(
                f"A corrected class is a name that goes with a confirmation, not {label!r} with {status!r}"
            )
        if known is None and isinstance(finding, Entry):
            known = [*self._auditor.given, *(verdict.id for verdict in finding.verdicts)]
        said = {"id": id, "note": note.strip(), "label": label and label.strip()}
        return self._auditor.decide(self.current_run(), _finding(finding), status, known, **said)

    def adjust(
        self,
        finding: Finding | Entry,
        sample_id: str,
        location: Sequence[float | None] | None = None,
        dimensions: Sequence[float | None] | None = None,
        yaw: float | None = None,
    ) -> Entry:
        """Takes the right box, or part of it, in one frame, and fits the whole object's fix again.

        The box is in the dataset's coordinates. Each call adds to the earlier ones, and decides nothing.
        """
        run, box = self.current_run(), GivenBox.checked(sample_id, location, dimensions, yaw)
        entry = run.entry(_finding(finding))
        return self._auditor.set_boxes(run, entry, (*entry.adjustments, box))

    def undo_adjustment(self, finding: Finding | Entry, *, everything: bool = False) -> Entry:
        """Takes back the last box that was given for this finding, or all of them."""
        if not (entry := self.entry(finding)).adjustments:
            raise FixyError("This finding has no adjustment to undo")
        return self._auditor.set_boxes(
            self.current_run(), entry, () if everything else entry.adjustments[:-1]
        )

    def undo(self, verdict: Verdict | str | None = None) -> None:
        """Takes back a verdict and its tags, or a step of adjusting. By default, the last given here."""
        if verdict is None and not self._auditor.given:
            raise FixyError("No verdict was given here. To undo an earlier one, pass it from review.judged()")
        chosen = verdict.id if isinstance(verdict, Verdict) else verdict or self._auditor.given[-1]
        self._auditor.undo(self.current_run(), chosen)

    def restore_tags(self, sample_ids: Iterable[str]) -> int:
        """Puts back the confirmations' tags that an edit to these samples overwrote. Returns how many."""
        return restore_tags(self.dataset, sample_ids)

    def to_hand_off(self) -> list[Entry]:
        """The confirmed findings by scene and time, less those relabelled by hand and found no more."""
        run = self.current_run()
        entries = (
            e
            for e in self.judged(CONFIRMED)
            if e.still_found or e.fixed or not was_relabelled(self.dataset, run, e)
        )
        return sorted(
            entries, key=lambda entry: (entry.finding.scene, entry.finding.span_s, entry.finding.id)
        )

    def to_relabel(self) -> list[Entry]:
        """Those of them that no fix has mended."""
        return [entry for entry in self.to_hand_off() if not entry.fixed]

    def save_model(self, path: str | PathLike[str]) -> None:
        """Writes the run's model with what its verdicts taught, to pass as `model=` for the next delivery."""
        taught_model(self.current_run()).save(path)

    def export(self, path: str | PathLike[str], overwrite: bool = False) -> int:
        """Writes the confirmed findings to a .csv or .json file, and returns how many there are.

        It replaces an earlier export of this dataset. Any other file needs `overwrite`.
        """
        path = Path(path).expanduser()
        text, number = self.export_text(path.suffix.lower().lstrip("."))
        if not overwrite:
            handoff.check_replaceable(path, partial(handoff.is_export_of, self.dataset), "export")
        write_text(path, text)
        return number

    def export_text(self, format: str) -> tuple[str, int]:
        rows = handoff.entry_rows(self.dataset, self.current_run().layout, self.to_hand_off())
        return handoff.export_text(rows, format), len(rows)

    def relabel_view(self) -> fo.DatasetView:
        """The samples of the confirmed findings in order of time, ready for `annotate`."""
        sample_ids = {sample_id for entry in self.to_relabel() for sample_id in samples_of(entry.finding)}
        return samples_view(self.dataset, self.current_run().layout, sample_ids)

    def apply_proposals(self, findings: Iterable[Finding | Entry] | None = None) -> FixReport:
        """Edits the labels as the confirmed findings propose: all of them, or only these."""
        (run := self.current_run()).check_audits_labels()
        is_chosen = _chooser(findings)
        with self._ledger.editing():
            self._ledger.take_back_unfinished()
            return apply_fixes(run, [entry for entry in self.judged(CONFIRMED) if is_chosen(entry.finding)])

    def revert_proposals(self, findings: Iterable[Finding | Entry] | None = None) -> FixReport:
        """Puts the labels back, also once the run is deleted. A box edited since is left as it is."""
        is_chosen = _chooser(findings)
        with self._ledger.editing():
            entries = self.judged() if self._has_finished_run() else []
            verdicts = {v.id for entry in entries if is_chosen(entry.finding) for v in entry.verdicts}
            fixes = [fix for fix in self._fixes(entries) if fix.verdict in verdicts or is_chosen(fix.finding)]
            report = revert_fixes(self._ledger, fixes, entries)
        if entries:
            find_reverted_again(self.current_run(), entries, report)
        return report

    def rulings(self) -> dict[str, Rulings]:
        """By scene, the fixes that auditors asked for and the findings to leave alone."""
        return rulings_by_scene(self.current_run(), self.judged())

    def applied_count(self) -> int:
        """How many fixes `revert_proposals` would take back."""
        return len(self._fixes(self.judged() if self._has_finished_run() else []))

    def breakdown(self, by: str = "kind") -> "pd.DataFrame":
        """A row for each "kind", "class", "scene" or value of a sample field, the worst first."""
        run, judged = self.current_run(), [entry for entry in self.judged() if entry.still_found]
        return break_down(self.dataset, self.key, run.layout, run.audited_field, by, judged)

    def picture(self, finding: Finding | Entry) -> Picture:
        run, shown = self.current_run(), _finding(finding)
        mended = isinstance(finding, Entry) and finding.fixed
        return Picture(shown, run.surroundings.window(shown), run.layout.sources, mended)

    def plot(self, finding: Finding | Entry, frame: int | None = None) -> "Figure":
        """The evidence as a matplotlib figure, in the key frame or in another of the scene's frames."""
        from .plotting import plot_picture  # matplotlib is slow to import

        picture = self.picture(finding)
        return plot_picture(picture, picture.factors(self.current_run().model), frame)

    def _has_finished_run(self) -> bool:
        return (record := find_run(self.dataset, self.key)) is not None and record.complete

    def _fixes(self, entries: Sequence[Entry]) -> list[AppliedFix]:
        """Those applied under this key, or on these entries under another."""
        verdicts = {verdict.id for entry in entries for verdict in entry.verdicts}
        return [fix for fix in self._ledger.fixes() if fix.key == self.key or fix.verdict in verdicts]


def load_review(
    dataset: fo.Dataset, key: str = "fixy", *, auditor: str | None = None, tag: str = RELABEL_TAG
) -> Review:
    """Opens a finished run for review. `auditor` defaults to the login name."""
    if not isinstance(dataset, fo.Dataset):
        raise FixyError(
            f"load_review takes a dataset, not a {type(dataset).__name__}. To review a part, filter the queue"
        )
    return Review(dataset, key, auditor, tag)


def check_note(note: str) -> None:
    if not isinstance(note, str) or len(note) > MAX_NOTE_CHARACTERS:
        raise FixyError(f"A note is text of up to {MAX_NOTE_CHARACTERS:,} characters")


def _finding(item: Finding | Entry) -> Finding:
    if not isinstance(item, Finding | Entry):
        raise FixyError(f"Pass a finding or an entry of the queue, not a {type(item).__name__}")
    return item.finding if isinstance(item, Entry) else item


def _chooser(findings: Iterable[Finding | Entry] | None) -> Callable[[Finding | None], bool]:
    """A later run may give another finding the same id, but not the same place too."""
    chosen = {(finding.id, finding.location) for finding in map(_finding, findings or ())}
    return lambda one: findings is None or (one is not None and (one.id, one.location) in chosen)


def _names(names: Names) -> Collection[str] | None:
    return (names,) if isinstance(names, str) else names


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
