"""Applies the fixes of confirmed findings, and reverts them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import fiftyone as fo

from ..collector import collector_paused
from ..dataset.connection import collection_of
from ..dataset.reading import ScenePlan
from ..dataset.review.fixing import EDITED, Fix, Rulings, SceneFixer
from ..dataset.review.labels import look_at, same_labels
from ..dataset.review.ledger import AppliedFix, EditedMeanwhileError, Ledger, NewFix
from ..errors import FixyError
from ..scene import Finding
from .run import ReviewedRun
from .verdicts import CONFIRMED, DISMISSED, DISPUTED, DRAWN_KINDS, Entry

ATTEMPTS = 5

NOT_FOUND = "the latest run no longer finds it"
NO_PROPOSAL = "it has no proposal; adjust it to make one"
BUSY = "its scene kept being edited; try again"
ID_TAKEN = "another fix has taken a track id that this one would bring back; revert both"


@dataclass
class FixReport:
    """What applying or reverting did."""

    done: list[Finding] = field(default_factory=list)
    left: list[tuple[Finding, str]] = field(default_factory=list)  # each with the reason
    boxes: int = 0  # how many were added, changed or deleted, or put back


def apply_fixes(run: ReviewedRun, confirmed: Sequence[Entry]) -> FixReport:
    """A fix is applied whole or not at all. Of two that clash, the earlier entry's stands."""
    report, scenes = FixReport(), defaultdict(list)
    for entry in (entry for entry in confirmed if not entry.applied):
        if obstacle := _obstacle(run, entry):
            report.left.append((entry.finding, obstacle))
        else:
            scenes[entry.finding.scene].append(entry)
    for entries in scenes.values():
        while entries:  # unrelated frames share a scene's name, and are read apart
            plan = run.surroundings.scene_of(entries[0].finding)
            held = {entries[0].finding.sample_id, *map(str, plan.sample_ids)}
            with collector_paused():
                _apply_in_scene(run, plan, [e for e in entries if e.finding.sample_id in held], report)
            entries = [entry for entry in entries if entry.finding.sample_id not in held]
    return report


def revert_fixes(ledger: Ledger, fixes: Sequence[AppliedFix], entries: Sequence[Entry]) -> FixReport:
    """`entries` only name the findings in the report. A fix outlives its verdict and its run."""
    named = {verdict.id: entry.finding for entry in entries for verdict in entry.verdicts}
    going, every = {fix.id: fix for fix in fixes}, ledger.fixes()
    while True:
        taken = set().union(*(fix.taken for fix in every if fix.id not in going and fix.in_effect))
        if not (held := [name for name, fix in going.items() if not fix.freed.isdisjoint(taken)]):
            break
        going = {name: fix for name, fix in going.items() if name not in held}
    restored, kept = ledger.revert(list(going.values()))
    report = FixReport(boxes=restored.total())
    for fix in reversed(fixes):
        if (finding := named.get(fix.verdict, fix.finding)) is None:
            continue
        if fix.id not in going:
            report.left.append((finding, ID_TAKEN))
        elif kept[fix.id]:
            reason = f"{kept[fix.id]} of its boxes were edited or removed since, and stay as they are"
            report.left.append((finding, reason))
        else:
            report.done.append(finding)
    return report


def find_reverted_again(run: ReviewedRun, entries: Sequence[Entry], report: FixReport) -> None:
    """An audit of the mended labels has dropped findings that are now true again."""
    dropped = {e.finding.id for e in entries if e.fixed and not e.still_found}
    if any(finding.id in dropped and finding.kind not in DRAWN_KINDS for finding in report.done):
        try:
            run.audit_changes("The fixes are reverted, but their findings need a new audit")
        except FixyError as error:  # the report of what was reverted must still arrive
            logging.getLogger(__name__).warning(error)


def rulings_by_scene(run: ReviewedRun, entries: Sequence[Entry]) -> dict[str, Rulings]:
    rulings: dict[str, Rulings] = defaultdict(Rulings)
    written = {fix.verdict: fix.labels for fix in run.ledger.fixes()}
    for entry in entries:
        if entry.verdict in (DISMISSED, DISPUTED):
            rulings[entry.finding.scene].to_leave.append(entry.as_found)
        elif entry.fixed and (
            entry.adjustment or entry.corrected_class
        ):  # these labels are the auditor's own
            own = tuple(box for verdict in entry.verdicts for box in written.get(verdict.id, ()))
            rulings[entry.finding.scene].to_leave.append(
                replace(entry.finding, boxes=own, proposals=(), basis=None)
            )
        elif (entry.verdict == CONFIRMED or entry.adjustment) and not (entry.fixed or _obstacle(run, entry)):
            rulings[entry.finding.scene].to_fix.append(_fix_of(run, entry))
    return dict(rulings)


def was_relabelled(dataset: fo.Dataset, run: ReviewedRun, entry: Entry) -> bool:
    """Whether the labels of a confirmed finding have changed since, or the missing ones have been drawn."""
    field = run.audited_field
    then = [seen for seen in entry.confirmations[-1].seen if seen.box.field == field]
    missing = [proposal for proposal in entry.finding.proposals if proposal.action == "add"]
    return not same_labels(then, look_at(dataset, (s.box for s in then), run.layout.id_attr, field, missing))


def _obstacle(run: ReviewedRun, entry: Entry) -> str | None:
    """Those that show without reading its scene."""
    if entry.adjustment:
        return None
    if not entry.still_found or not entry.finding.proposals:
        return NO_PROPOSAL if entry.still_found else NOT_FOUND
    return EDITED if entry.finding.basis is None and was_relabelled(run.dataset, run, entry) else None


def _fix_of(run: ReviewedRun, entry: Entry) -> Fix:
    since = entry.still_found and entry.adjustment is not None and entry.adjustment.time < run.audited_at
    return Fix(entry.as_found, entry.corrected_class, entry.adjustment, entry.still_found, since)


def _apply_in_scene(run: ReviewedRun, plan: ScenePlan, entries: list[Entry], report: FixReport) -> None:
    asked = {_fix_of(run, entry): entry for entry in entries}
    for _ in range(ATTEMPTS):
        stored = run.read_boxes(plan)
        fixer = SceneFixer(collection_of(plan), stored, run.record.key, run.ledger.replaced_in(stored))
        outcomes = [(asked[fix], outcome) for fix, outcome in fixer.choose(list(asked)).items()]
        made = [(entry, edits) for entry, edits in outcomes if not isinstance(edits, str)]
        try:
            if made:
                fixes = [NewFix(entry.confirmations[-1], entry.as_found, edits) for entry, edits in made]
                run.ledger.apply(run.record.key, stored, fixes)
        except EditedMeanwhileError:
            run.ledger.take_back_unfinished()
        else:
            report.done += [entry.finding for entry, _ in made]
            report.left += [(entry.finding, why) for entry, why in outcomes if isinstance(why, str)]
            report.boxes += sum(len(own) for _, edits in made for own in edits.values())
            return
    report.left += [(entry.finding, BUSY) for entry in entries]
