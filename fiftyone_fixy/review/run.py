"""A finished run as reviewing sees it, with what is worth keeping until it is run again."""

from functools import cached_property
from hashlib import blake2b

import fiftyone as fo

from ..dataset.reading import Layout
from ..dataset.review.ledger import Ledger
from ..dataset.review.surroundings import Surroundings
from ..dataset.runs import RunRecord, load_model_json
from ..engine import Model
from ..errors import FixyError
from .verdicts import VerdictBook


class ReviewedRun:
    def __init__(self, dataset: fo.Dataset, record: RunRecord, ledger: Ledger) -> None:
        if not record.complete:
            raise FixyError(
                f"The run {record.key!r} has not finished. Wait for it or, if it was stopped, run it again"
            )
        self._dataset, self.record, self.ledger = dataset, record, ledger
        self.layout = layout = Layout.from_dict(record.layout)
        self.audits_labels = record.task == "labels"
        predicted = sorted(layout.pred_fields or record.label_fields)
        audited = [layout.label_field or ""] if self.audits_labels else predicted
        self.audited_field = audited[0]
        self.subject = f"{record.task}: {', '.join(audited)}"
        self.stamp = blake2b(record.to_json().encode(), digest_size=8).hexdigest()
        self.verdicts = VerdictBook(dataset, record.key, self.subject, ledger)
        self.surroundings = Surroundings(dataset, record.key, layout)

    @cached_property
    def model(self) -> Model | None:
        try:
            text = load_model_json(self._dataset, self.record.key)
            return Model.from_json(text) if text else None
        except FixyError:  # it supplies only the curves, and the rest of the evidence is still worth seeing
            return None
