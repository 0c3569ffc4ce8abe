"""Loads a redelivery, and tells what it fixed, what is still wrong and what it broke."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fiftyone as fo
import pandas as pd

from ..dataset.deliveries import archive
from ..dataset.deliveries.archive import AUDITED, LOADED, STAGING, Delivery, PastMistake, Redelivery
from ..dataset.deliveries.pairing import pair_frames
from ..dataset.reading import Layout
from ..dataset.reading.planning import plan_scenes
from ..dataset.review.counts import count_boxes
from ..dataset.review.labels import boxes_concerned, look_at, places_of
from ..dataset.review.ledger import Ledger
from ..dataset.source_copy import LABEL_FIELD
from ..errors import FixyError
from ..formats import FORMATS
from ..review.matching import match_finding
from ..review.review import Review, load_review
from ..review.verdicts import CONFIRMED, SKIPPED, UNREVIEWED, Entry
from ..run.compute import compute_fixy
from ..run.options import repeat_options
from ..run.results import Results
from ..run.runs import load_results
from ..scene import Finding

LIKELY = 0.5  # from this score up, a finding that nobody has decided counts as a mistake
OUTCOMES = ("fixed", "still_wrong", "newly_broken")
_RUINED = "bad_scene"


@dataclass(frozen=True)
class Rework:
    """The latest delivery beside the one before it, in the frames that were redelivered."""

    delivery: int  # 1 if nothing has been redelivered
    fixed: list[Finding]  # as they were found before
    still_wrong: list[Finding]
    newly_broken: list[Finding]
    trend: pd.DataFrame  # a row for each delivery
    earlier_field: str | None = None  # holds the labels that were replaced
    frames: int = 0
    fixes_replaced: int = 0  # applied fixes that went with those labels

    def __str__(self) -> str:
        trend = self.trend.astype(object).replace({pd.NA: ""}).reset_index().to_string(index=False)
        if self.earlier_field is None:
            return f"Nothing has been redelivered.\n{trend}"
        counts = ", ".join(f"{len(getattr(self, name)):,} {name.replace('_', ' ')}" for name in OUTCOMES)
        kept = f"The earlier labels are in {self.earlier_field!r}"
        kept += f", with the {self.fixes_replaced:,} fixes applied to them." if self.fixes_replaced else "."
        return f"Delivery {self.delivery}, {self.frames:,} frames: {counts}.\n{kept}\n{trend}"


def load_redelivery(
    dataset: fo.Dataset,
    source: Any,
    format: str | None = None,
    *,
    key: str = "fixy",
    label_field: str | None = None,
    scene_map: Mapping[str, str] | None = None,
    audit_options: Mapping[str, Any] | None = None,
    **import_options: Any,
) -> Rework:
    """Puts redelivered labels in place of the audited ones, audits them, and compares.

    Args:
        dataset: has a finished audit under `key`. Its verdicts and earlier labels are kept.
        source: what the importer of `format` takes or, with no format, another dataset
        label_field: where that other dataset has the labels, if not in a field of the same name
        scene_map: from the redelivery's names for scenes to the dataset's, where they differ
        audit_options: as for `Results.rerun`, such as a `spec` of your own
        **import_options: for the importer
    """
    record = load_results(dataset, key, allow_incomplete=True).record
    layout = Layout.from_dict(record.layout)
    if not isinstance(dataset, fo.Dataset) or record.task != "labels" or not (labels := layout.label_field):
        raise FixyError(f"A redelivery needs a dataset whose run {key!r} audits labels")
    read = [
        *(source.field for source in layout.sources),
        layout.scene_field,
        layout.time_field,
        layout.pose_field,
    ]
    if absent := [path for path in read if path and not dataset.has_field(path)]:
        raise FixyError(
            f"The run {key!r} audited {absent[0]!r}, which has been renamed or deleted. Audit again first"
        )
    options = {"progress": False, "changed_only": True, **(audit_options or {})}
    repeated = repeat_options(layout, record.settings, options)

    def finish(delivery: Delivery) -> None:
        archive.swap(dataset, delivery)
        results = load_results(dataset, key, allow_incomplete=True).rerun(**options)
        if _model_is_spoilt(results, archive.read_replaced(dataset, delivery)[1]):
            results.rerun(**options | {"changed_only": False})
        if archive.lacks_results(dataset, key, delivery):  # the latest run's view leaves them out
            compute_fixy(dataset, key=key, **repeated)
        archive.set_state(dataset, delivery, AUDITED)

    with _opened(source, format, dataset, import_options) as (other, keep_files), Ledger(dataset).editing():
        for delivery in archive.list_deliveries(dataset, labels):  # what a stopped call left
            if delivery.state == STAGING:
                dataset.delete_sample_field(delivery.field)
            elif delivery.state == LOADED:
                finish(delivery)
        review, earlier = load_review(dataset, key), archive.list_deliveries(dataset, labels)
        field = label_field or (labels if other.has_field(labels) else LABEL_FIELD)
        group_slice = layout.group_slice if layout.group_slice in (other.group_slices or ()) else None
        plan_scenes(other, Layout(field, group_slice=group_slice))  # refuses labels that cannot be read
        new = Redelivery(other, field, pair_frames(dataset, layout, other, field, scene_map or {}))
        if not earlier or earlier[-1].next_digest != new.digest():
            rework = compare_deliveries(dataset, key)
            mistakes = [PastMistake(e.finding, e.verdict == CONFIRMED, e.fixed) for e in _mistakes(review)]
            figures = rework.trend.iloc[-1:].astype(object).replace({pd.NA: None}).to_dict("records")[0]
            delivery = archive.stage(dataset, layout, new, rework.delivery, figures, mistakes)
            keep_files()
            finish(delivery)
    return compare_deliveries(dataset, key)


def compare_deliveries(dataset: fo.Dataset, key: str = "fixy") -> Rework:
    """What the latest redelivery changed, by the findings and verdicts as they are now."""
    review = load_review(dataset, key)
    run, mistakes = review.current_run(), _mistakes(review)
    earlier = [d for d in archive.list_deliveries(dataset, run.audited_field) if d.state != STAGING]
    boxes = sum(count_boxes(dataset, key, run.audited_field).values())
    confirmed = sum(entry.verdict == CONFIRMED for entry in mistakes)
    figures = {"boxes": boxes, "mistakes": len(mistakes), "confirmed": confirmed}
    if not earlier:
        return Rework(1, [], [], [], _trend({1: figures}))
    if (last := earlier[-1]).state != AUDITED:
        raise FixyError(
            "Loading the latest redelivery was stopped before its audit ended. Load it again to finish"
        )
    samples, before, fixes = archive.read_replaced(dataset, last)
    outcomes = _sort_out(review, last, before, [e for e in mistakes if e.finding.sample_id in samples])
    figures |= {name: len(findings) for name, findings in zip(OUTCOMES, outcomes, strict=True)}
    trend = _trend({delivery.number: delivery.figures for delivery in earlier} | {last.number + 1: figures})
    return Rework(last.number + 1, *outcomes, trend, last.field, len(samples), fixes)


def _model_is_spoilt(results: Results, before: list[PastMistake]) -> bool:
    """Whether it may have learned from ruined labels, and the new ones would teach it better.

    Any other is kept, so that worse labels look worse.
    """
    if results.record.given_model or results.model is None:
        return False
    if results.model.norms.calibration.profile is None:
        return True
    was_ruined = any(mistake.finding.kind == _RUINED for mistake in before)
    return was_ruined and not results.findings.where(kinds=_RUINED, min_score=LIKELY)


def _mistakes(review: Review) -> list[Entry]:
    undecided = review.queue(None, verdicts=(UNREVIEWED, SKIPPED), min_score=LIKELY)
    return review.to_hand_off() + undecided


def _sort_out(
    review: Review, replaced: Delivery, before: list[PastMistake], now: list[Entry]
) -> tuple[list[Finding], list[Finding], list[Finding]]:
    """A score can cross the line by itself, so only changed labels are called fixed or broken."""
    dataset, run = review.dataset, review.current_run()

    def was_changed(finding: Finding) -> bool:
        then = _labels(dataset, finding, run.layout, replaced.field)
        return then != _labels(dataset, finding, run.layout, run.audited_field)

    standing, repeated = defaultdict(list), set()
    for entry in now:
        standing[entry.finding.scene].append(entry.finding)
    fixed, still_wrong, newly_broken = (list[Finding]() for _ in OUTCOMES)
    for mistake in before:
        if again := match_finding(mistake.finding, (), standing[mistake.finding.scene]):
            repeated |= {(finding.id, finding.location) for finding in again}
        elif mistake.fixed or was_changed(mistake.finding):
            fixed.append(mistake.finding)
        elif mistake.confirmed:
            still_wrong.append(mistake.finding)
    for entry in now:
        # The labels of one that has been fixed here since are no longer as they were delivered.
        is_old = (entry.finding.id, entry.finding.location) in repeated or not (
            entry.fixed or was_changed(entry.finding)
        )
        (still_wrong if is_old else newly_broken).append(entry.finding)
    return fixed, still_wrong, newly_broken


def _labels(dataset: fo.Dataset, finding: Finding, layout: Layout, field: str) -> set[tuple[Any, ...]]:
    """What this field holds where the finding is."""
    named = [box._replace(field=field) for box in boxes_concerned(finding) if box.field == layout.label_field]
    seen = look_at(dataset, named, layout.id_attr, field, places_of(finding))
    return {(box.box.sample_id, box.names, box.shape) for box in seen}


def _trend(figures: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
    columns = ["boxes", "mistakes", "confirmed", *OUTCOMES]
    trend = pd.DataFrame.from_dict(dict(figures), orient="index").reindex(columns=columns).astype("Int64")
    trend.insert(2, "per_1000_boxes", (1000 * trend["mistakes"] / trend["boxes"].clip(lower=1)).round(2))
    return trend.rename_axis("delivery")


@contextmanager
def _opened(source: Any, format: str | None, dataset: fo.Dataset, options: dict[str, Any]) -> Iterator[Any]:
    """The redelivery as a dataset, and a function that keeps the copy of its files, which exports need."""
    if format is None:
        if not isinstance(source, fo.Dataset) or source.name == dataset.name or options:
            raise FixyError(f"Pass another dataset, or files with their format: one of {', '.join(FORMATS)}")
        yield source, lambda: None
        return
    if format not in FORMATS:
        raise FixyError(f"There is no format {format!r}. The formats are {', '.join(FORMATS)}")
    parent = Path(options.pop("media_dir", None) or Path(fo.config.default_dataset_dir, "fixy")).expanduser()
    parent.mkdir(parents=True, exist_ok=True)
    folder, kept = Path(tempfile.mkdtemp(prefix="redelivery-", dir=parent)), list[bool]()
    try:
        other = FORMATS[format].run_import(source, None, media_dir=folder, **{"progress": False, **options})
        try:
            yield other, lambda: kept.append(True)
        finally:
            other.delete()
    finally:
        for path in [path for path in folder.glob("*/*") if path.name != "source"] if kept else [folder]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
