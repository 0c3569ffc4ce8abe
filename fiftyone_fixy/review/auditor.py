"""One auditor's decisions and adjustments, and which earlier verdicts each of them replaces."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from ..dataset.connection import collection_of
from ..dataset.review.adjusting import GivenBox
from ..dataset.review.extent import concerns_many
from ..dataset.review.fields import declared
from ..dataset.review.fixing import SceneFixer
from ..dataset.review.verdicts import Verdict, new_id
from ..errors import FixyError
from ..scene import Finding
from .deciding import audit_if_due, check_not_applied, record_verdict, withdraw_verdict, without
from .run import ReviewedRun
from .verdicts import CONFIRMED, DISPUTED, DRAWN_KINDS, SKIPPED, UNREVIEWED, Entry


class Auditor:
    """All of an auditor's steps in adjusting one finding are kept in one verdict, made anew at each step."""

    def __init__(self, name: str, tag: str) -> None:
        self._name, self._tag = name, tag
        self.given: list[str] = []  # the ids of the verdicts that can be undone, oldest first

    def decide(
        self, run: ReviewedRun, finding: Finding, status: str, known: Collection[str] | None, **said: Any
    ) -> Verdict:
        """`known` are the ids of the verdicts that it replaces, or None for all."""
        with declared(run.dataset, run.record.key):
            entry = run.entry(finding)
            if (entry.finding.location, entry.finding.span_s) != (finding.location, finding.span_s):
                raise FixyError("A new run has changed this finding. Take it from the queue again")
            own = self._steps(entry)
            seen = [v for v in entry.verdicts if known is None or v.id in known or v is own]
            replaced = [v for v in seen if status != SKIPPED or v.status == SKIPPED]
            adjustment = entry.with_verdicts(seen).adjustment if status == CONFIRMED else None
            verdict, after = self._record(run, entry, status, replaced, adjustment=adjustment, **said)
        audit_if_due(run, entry, after)
        return verdict

    def set_boxes(self, run: ReviewedRun, entry: Entry, boxes: Sequence[GivenBox]) -> Entry:
        """The entry with these boxes in place of its own, and the same status."""
        run.check_audits_labels()
        if concerns_many(entry.as_found):
            raise FixyError("This finding is about a whole frame or drive. Only one object can be adjusted")
        if entry.verdict == DISPUTED:
            raise FixyError("Auditors disagree about this finding. Confirm or dismiss it, and then adjust it")
        check_not_applied(entry)
        earlier = self._steps(entry)
        if earlier and tuple(boxes) == without(entry, [earlier]).adjustments:
            return self._withdraw(run, entry, earlier)

        said: dict[str, Any] = {"adjusts": True}
        if boxes:
            plan = run.surroundings.scene_of(entry.finding)
            fixer = SceneFixer(collection_of(plan), run.read_boxes(plan), run.record.key)
            said["adjustment"] = fixer.adjust(entry.as_found, boxes)
        # A spot check's object is adjusted only once it is found faulty.
        if entry.verdict == CONFIRMED or entry.finding.kind in DRAWN_KINDS:
            said |= {"note": entry.note, "label": entry.corrected_class}
            _, after = self._record(run, entry, CONFIRMED, entry.verdicts, **said)
        else:
            undecided = (verdict for verdict in entry.verdicts if verdict.status == UNREVIEWED)
            _, after = self._record(run, entry, UNREVIEWED, undecided, **said)
        return self._withdraw(run, after, earlier) if earlier else after

    def undo(self, run: ReviewedRun, verdict_id: str) -> None:
        for entry, verdict in ((e, v) for e in run.verdicts.entries() for v in e.verdicts):
            if verdict.id == verdict_id:
                steps = len(entry.adjustments) - len(without(entry, [verdict]).adjustments)
                if verdict is self._steps(entry) and steps > 1:
                    self.set_boxes(run, entry, entry.adjustments[:-1])
                else:
                    audit_if_due(run, entry, self._withdraw(run, entry, verdict))
                break
        self._forget(verdict_id)

    def _steps(self, entry: Entry) -> Verdict | None:
        return next((v for v in reversed(entry.standing) if v.adjusts and v.auditor == self._name), None)

    def _record(
        self, run: ReviewedRun, entry: Entry, status: str, replaced: Iterable[Verdict], **said: Any
    ) -> tuple[Verdict, Entry]:
        own_id = said.pop("id", None) or new_id()
        verdict = Verdict(
            id=own_id,
            key=run.record.key,
            status=status,
            auditor=self._name,
            time=datetime.now(timezone.utc),
            tag=self._tag,
            replaces=tuple(v.id for v in replaced if v.id != own_id),  # a request may be sent twice
            subject=run.subject,
            finding=entry.as_found,
            seen=(),
            **said,
        )
        verdict, after = record_verdict(run, entry, verdict)
        self.given.append(verdict.id)
        return verdict, after

    def _withdraw(self, run: ReviewedRun, entry: Entry, verdict: Verdict) -> Entry:
        after = withdraw_verdict(run, entry, verdict)
        self._forget(verdict.id)
        return after

    def _forget(self, verdict_id: str) -> None:
        self.given = [other for other in self.given if other != verdict_id]
