"""A finished run as reviewing sees it, with what is worth keeping until it is run again."""

from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from hashlib import blake2b

import fiftyone as fo

from ..dataset.connection import collection_of
from ..dataset.judged import subject_of
from ..dataset.reading import Layout, ScenePlan, StoredScene, read_scene
from ..dataset.review.findings import findings_keyed_in
from ..dataset.review.ledger import Ledger
from ..dataset.review.surroundings import Surroundings
from ..dataset.runs import RunRecord, load_model_json
from ..engine import Model
from ..errors import FixyError
from ..run.runs import load_results
from ..scene import Finding
from .verdicts import DRAWN_KINDS, Entry, VerdictBook


class ReviewedRun:
    def __init__(self, dataset: fo.Dataset, record: RunRecord, ledger: Ledger) -> None:
        if not record.complete:
            raise FixyError(
                f"The run {record.key!r} has not finished. Wait for it or, if it was stopped, run it again"
            )
        self.dataset, self.record, self.ledger = dataset, record, ledger
        self.layout = layout = Layout.from_dict(record.layout)
        self.audits_labels = record.task == "labels"
        predicted = layout.pred_fields or record.label_fields
        self.audited_field = (layout.label_field or "") if self.audits_labels else min(predicted)
        self.subject = subject_of(record)
        self.stamp = blake2b(record.to_json().encode(), digest_size=8).hexdigest()
        finished_at = record.finished_at and datetime.fromisoformat(record.finished_at)
        self.audited_at = (finished_at or datetime.now()).astimezone(timezone.utc)
        labels = layout if self.audits_labels else None
        self.verdicts = VerdictBook(dataset, record.key, self.subject, ledger, self.audited_at, labels)
        self.surroundings = Surroundings(dataset, record.key, layout)

    def finding(self, finding_id: str, sample_id: str) -> Finding:
        for finding in findings_keyed_in(self.dataset, self.record.key, [sample_id]):
            if finding.id == finding_id:
                return finding
        raise FixyError(f"The run {self.record.key!r} has no such finding. It may have been run again since")

    def entry(self, finding: Finding) -> Entry:
        if judged := self.verdicts.entries(finding):
            return max(judged, key=lambda entry: entry.still_found)  # a lapsed verdict is on the old finding
        if finding.kind in DRAWN_KINDS:
            return Entry(finding, still_found=False)
        return Entry(self.finding(finding.id, finding.sample_id))

    def check_audits_labels(self) -> None:
        if not self.audits_labels:
            raise FixyError(f"The run {self.record.key!r} does not audit labels, so it has no fixes for them")

    def read_boxes(self, plan: ScenePlan) -> StoredScene:
        """The scene as it is now, without its cameras and clouds."""
        return read_scene(
            collection_of(plan), replace(plan, contents=replace(plan.contents, cameras={}, clouds=False))
        )

    def audit_changes(self, otherwise: str) -> None:
        """Scores again the scenes whose labels or verdicts call for it. `otherwise` opens the error."""
        try:
            load_results(self.dataset, self.record.key).rerun(changed_only=True, progress=False)
        except FixyError as error:
            raise FixyError(f"{otherwise}. {error}") from error

    @cached_property
    def model(self) -> Model | None:
        try:
            text = load_model_json(self.dataset, self.record.key)
            return Model.from_json(text) if text else None
        except FixyError:  # it supplies only the curves, and the rest of the evidence is still worth seeing
            return None
