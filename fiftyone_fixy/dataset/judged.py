"""What auditors have decided, as far as an audit heeds it."""

import fiftyone as fo

from ..scene import Finding
from .review.verdicts import read_verdicts, standing_on
from .runs import RunRecord

_IS_MISTAKE = {"confirmed": True, "dismissed": False}


def subject_of(record: RunRecord) -> str:
    """What a run audits. Runs with the same subject share their verdicts."""
    predicted = sorted(record.layout.get("pred_fields") or record.label_fields)
    audited = [record.layout.get("label_field") or ""] if record.task == "labels" else predicted
    return f"{record.task}: {', '.join(audited)}"


def judged_findings(dataset: fo.Dataset, record: RunRecord) -> list[tuple[Finding, bool]]:
    """Each finding as it was judged, and whether it was confirmed. The oldest first, and no disputed one."""
    verdicts = standing_on(dataset, subject_of(record), read_verdicts(dataset, {}))
    said: dict[tuple[object, ...], tuple[Finding, set[bool]]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: (verdict.time, verdict.id)):
        if verdict.status in _IS_MISTAKE:
            finding = verdict.finding
            _, answers = said.setdefault((finding.id, finding.location), (finding, set()))
            answers.add(_IS_MISTAKE[verdict.status])
    return [(finding, all(answers)) for finding, answers in said.values() if len(answers) == 1]
