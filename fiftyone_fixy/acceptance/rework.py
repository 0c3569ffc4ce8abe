"""Loads a redelivery in place of the audited labels, and audits it."""

import re
import shutil
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import fiftyone as fo
import pandas as pd

from ..aside import scratch_folder
from ..collector import collector_on_new_objects
from ..dataset.deliveries import archive
from ..dataset.deliveries.archive import AUDITED, LOADED, STAGING, Delivery, Redelivery
from ..dataset.deliveries.pairing import pair_frames
from ..dataset.reading import Layout
from ..dataset.reading.planning import plan_scenes
from ..dataset.review.counts import count_boxes
from ..dataset.review.ledger import Ledger
from ..dataset.source_copy import LABEL_FIELD
from ..errors import FixyError
from ..formats import FORMATS
from ..formats.clock import UnknownRateError
from ..review.review import load_review
from ..run.audit import Audit
from ..run.options import repeat_options
from ..run.progress import Step, run_steps
from ..run.results import Results
from ..run.runs import load_results
from .comparison import LIKELY, Rework, compare_deliveries
from .gate.classes import misnamed_in
from .outcomes import with_outcomes

_FULLER = 1.1  # times the boxes: the earlier labels lacked so many that they taught the model to overlook
_AUDITING = (0.5, 0.9)  # its part of the progress bar
_RUINED = "bad_scene"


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
        audit_options: as for `Results.rerun`, such as a `spec` of your own, or `progress`
        **import_options: for the importer
    """
    progress = (audit_options or {}).get("progress", False)
    named: dict[str, Any] = {
        "key": key,
        "label_field": label_field,
        "scene_map": scene_map,
        "audit_options": audit_options,
    }
    return run_steps(redelivery_steps(dataset, source, format, **named, **import_options), 100, progress)


def redelivery_steps(
    dataset: fo.Dataset,
    source: Any,
    format: str | None = None,
    *,
    key: str = "fixy",
    label_field: str | None = None,
    scene_map: Mapping[str, str] | None = None,
    audit_options: Mapping[str, Any] | None = None,
    **import_options: Any,
) -> Generator[Step, None, Rework]:
    """`load_redelivery`, for a caller that shows progress its own way."""
    options = {"changed_only": True, **(audit_options or {})}
    options.pop("progress", None)
    layout = _audited_layout(dataset, key, options)
    labels, media = layout.sources[0].field, import_options.pop("media_dir", None)
    media_dir = Path(media or Path(fo.config.default_dataset_dir, "fixy")).expanduser().resolve()
    with collector_on_new_objects(), Ledger(dataset).editing():
        unchanged = True
        for delivery in archive.list_deliveries(dataset, labels):  # what a stopped call left
            if delivery.state == STAGING:
                shutil.rmtree(_files_of(delivery, media_dir), ignore_errors=True)
                dataset.delete_sample_field(delivery.field)
            elif delivery.state == LOADED:
                unchanged = False
                yield from _finish(dataset, key, delivery, options)
        yield Step(0.0, "Reading the redelivery")
        with _opened(source, format, dataset, media_dir, import_options) as (other, files, timed):
            yield Step(0.25, "Matching its frames")
            field = label_field or (labels if other.has_field(labels) else LABEL_FIELD)
            group_slice = layout.group_slice if layout.group_slice in (other.group_slices or ()) else None
            plan_scenes(other, Layout(field, group_slice=group_slice))  # refuses labels that cannot be read
            pairing = layout if timed else replace(layout, time_field=None)
            new = Redelivery(other, field, pair_frames(dataset, pairing, other, field, scene_map or {}))
            if new.is_loaded(dataset, labels):
                return replace(compare_deliveries(dataset, key), unchanged=unchanged)
            yield Step(0.3, "Writing its labels")
            rework = compare_deliveries(dataset, key)
            figures = rework.trend.iloc[-1:].astype(object).replace({pd.NA: None}).to_dict("records")[0]
            delivery = archive.declare(dataset, labels, new, rework.delivery, figures)
            moved = (files, _move(files, _files_of(delivery, media_dir))) if files else None
            delivery = archive.stage(dataset, layout, new, delivery, rework.standing, moved)
        yield from _finish(dataset, key, delivery, options)
        return compare_deliveries(dataset, key)


def _audited_layout(dataset: fo.Dataset, key: str, options: Mapping[str, Any]) -> Layout:
    """Refuses what would stop the audit, before any label is replaced."""
    results = load_results(dataset, key, allow_incomplete=True)
    layout = results.layout
    if not isinstance(dataset, fo.Dataset) or results.task != "labels" or not layout.label_field:
        raise FixyError(f"A redelivery needs a dataset whose run {key!r} audits labels")
    read = [*(s.field for s in layout.sources), layout.scene_field, layout.time_field, layout.pose_field]
    if absent := [path for path in read if path and not dataset.has_field(path)]:
        raise FixyError(
            f"The run {key!r} audited {absent[0]!r}, which has been renamed or deleted. Audit again first"
        )
    repeat_options(layout, results.record.settings, options)
    if options.keys() != {"changed_only"}:
        results.repeat(**options)
    return layout


def _finish(
    dataset: fo.Dataset, key: str, delivery: Delivery, options: Mapping[str, Any]
) -> Generator[Step, None, None]:
    archive.swap(dataset, delivery)
    results = load_results(dataset, key, allow_incomplete=True)
    before, afresh = archive.read_replaced(dataset, delivery)[1], {**options, "changed_only": False}
    if _model_is_spoilt(results, delivery):
        results = yield from _audit(results.repeat(**afresh))
    else:
        results = yield from _audit(results.repeat(**options))
        was_ruined = any(mistake.finding.kind == _RUINED for mistake in before)
        is_ruined = results.findings.where(kinds=_RUINED, min_score=LIKELY)
        if was_ruined and not (is_ruined or results.record.given_model):
            results = yield from _audit(results.repeat(**afresh))
    if archive.lacks_results(dataset, key, delivery):  # the latest run's view leaves them out
        repeated = repeat_options(results.layout, results.record.settings, options)
        yield from _audit(Audit(dataset, key=key, **repeated))
    yield Step(_AUDITING[1], "Comparing the deliveries")
    judged = with_outcomes(load_review(dataset, key), delivery, before, load_results(dataset, key).findings)
    archive.store_outcomes(dataset, delivery, judged)
    archive.set_state(dataset, delivery, AUDITED)


def _audit(audit: Audit) -> Generator[Step, None, Results]:
    start, end = _AUDITING
    with closing(iter(audit)) as steps:
        for step in steps:
            yield Step(start + (end - start) * step.fraction, step.label)
    return audit.results


def _model_is_spoilt(results: Results, replaced: Delivery) -> bool:
    """Whether it learned from labels that the new ones show to have been ruined.

    Any other is kept, so that worse labels look worse.
    """
    if results.record.given_model or results.model is None:
        return False
    calibration, field = results.model.norms.calibration, replaced.label_field
    classes = Counter(count_boxes(results.samples, results.key, field, f"{field}.detections.label"))
    return (
        calibration.profile is None
        or classes.total() > _FULLER * replaced.figures["boxes"]
        or misnamed_in(calibration, classes)
    )


def _files_of(delivery: Delivery, media_dir: Path) -> Path:
    """Where the copy of the files that replaced it is kept, which exports need."""
    return media_dir / f"redelivery-{re.sub(r'[^0-9]', '', delivery.replaced_at)}"


def _move(files: Path, folder: Path) -> Path:
    folder.mkdir()
    return files.rename(folder / files.name)


@contextmanager
def _opened(
    source: Any, format: str | None, dataset: fo.Dataset, media_dir: Path, options: dict[str, Any]
) -> Iterator[tuple[fo.Dataset, Path | None, bool]]:
    """The redelivery as a dataset, the folder with the copy of its files, and whether it has real times."""
    if format is None:
        if not isinstance(source, fo.Dataset) or source.name == dataset.name or options:
            raise FixyError(f"Pass another dataset, or files with their format: one of {', '.join(FORMATS)}")
        yield source, None, True
        return
    if format not in FORMATS:
        raise FixyError(f"There is no format {format!r}. The formats are {', '.join(FORMATS)}")
    with scratch_folder(media_dir, "redelivery") as folder:
        # One name for each dataset, so that a retry replaces what a killed call imported.
        name, timed = f"fixy-redelivery-{archive.dataset_id(dataset)}", True
        options = {"progress": False, **options, "overwrite": True, "force": True, "media_dir": folder}
        try:
            other = FORMATS[format].run_import(source, name, labels_only=True, **options)
        except UnknownRateError:  # its frames are placed by their files or numbers, so any rate will do
            other, timed = (
                FORMATS[format].run_import(source, name, labels_only=True, **options | {"fps": 1}),
                False,
            )
        try:
            other.persistent = False
            yield other, next(folder.glob("*/source"), None), timed
        finally:
            other.delete()
