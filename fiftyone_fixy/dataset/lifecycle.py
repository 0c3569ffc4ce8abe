"""The order in which a run is opened, written, finished and deleted, safe to stop at any point."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from hashlib import blake2b
from typing import Any

import fiftyone as fo
from fiftyone.core.collections import SampleCollection
from pymongo.errors import ConnectionFailure, OperationFailure

from ..errors import FixyError, Mention
from . import fields, queue_view, runs
from .claims import Claim, hold_claim
from .names import RunFields
from .runs import RunRecord

WHOLE_DATASET = "dataset"
# What a key is bound to, as the layout and the arguments call them.
_FIXED = {
    "label_field": "label_field",
    "pred_fields": "pred_field",
    "scene_field": "scene_field",
    "time_field": "time_field",
    "pose_field": "pose_field",
    "group_slice": "group_slice",
}
MAX_RECORD_BYTES = 2_000_000  # every run's is in the dataset's own document, which holds 16 MB
_SHUTDOWN_CODES = (91, 11600)


class OpenRun:
    """A run that holds its key and has passed every check. Nothing is written before `begin`."""

    def __init__(self, samples: SampleCollection, record: RunRecord, claim: Claim) -> None:
        self.claim = claim
        self._samples, self._dataset = samples, runs.refresh(samples._root_dataset)
        self._view = _view_digest(samples)
        self.earlier = earlier = runs.find_run(self._dataset, record.key)
        unfinished, extra = {self._view}, record.extra_fields
        if earlier is not None:
            _check_same_job(earlier, record)
            unfinished.update(earlier.unfinished)
            extra = tuple(dict.fromkeys(earlier.extra_fields + extra))
        self.record = replace(record, unfinished=tuple(sorted(unfinished)), extra_fields=extra)
        if len(self.record.to_json()) > MAX_RECORD_BYTES:
            limit = (
                f" is too large to store with the run, which holds {MAX_RECORD_BYTES:,} bytes. Simplify it"
            )
            raise FixyError(Mention("map_region"), limit)
        self._schema = fields.run_schema(self._dataset, record.key, record.label_fields, extra)
        runs.check_key_is_free(self._dataset, record.key)
        fields.check_free(self._dataset, record.key, self._schema)
        queue_view.check_queue_name(self._dataset, record.key)

    @property
    def unfinished_elsewhere(self) -> tuple[str, ...]:
        """What runs on other views left half-written. Only covering it mends it."""
        if self._view == WHOLE_DATASET:
            return ()
        return tuple(view for view in self.record.unfinished if view != self._view)

    def begin(self, model_json: str | None = None, keep_view: bool = False) -> None:
        """Marks the run unfinished, then declares its fields. With `keep_view`, reruns take the old view."""
        self._check_claim()
        runs.refresh(self._dataset)
        runs.register(self._samples, self.record, model_json, keep_view)
        stamp = RunFields(self.record.key).stamp
        if self._dataset.has_sample_field(stamp) and not all(map(self._dataset.has_field, self._schema)):
            # One of the run's fields was deleted, so no sample is up to date.
            self._dataset.clear_sample_field(stamp)
        fields.declare(self._dataset, self._schema)
        runs.save_record(self._dataset, self.record)

    def finish(self, summary: dict[str, Any]) -> None:
        """Readies the App, and only then calls the run finished."""
        self._check_claim()
        record = self.record
        runs.refresh(self._dataset)
        extra = [path for path in record.extra_fields if not path.startswith(fields.FRAMES)]
        queue_view.prepare_queue(self._dataset, record.key, record.layout, extra)
        now = datetime.now(timezone.utc).isoformat()
        self.record = replace(record, unfinished=self.unfinished_elsewhere, finished_at=now, summary=summary)
        runs.save_record(self._dataset, self.record)
        self._dataset._reload_docs(hard=True)

    def _check_claim(self) -> None:
        self.claim.check(self._dataset._sample_collection.database)


@contextmanager
def open_run(samples: SampleCollection, record: RunRecord) -> Iterator[OpenRun]:
    with holding(samples._root_dataset, record.key) as claim:
        yield OpenRun(samples, record, claim)


@contextmanager
def deleting_run(samples: SampleCollection, key: str) -> Iterator[fo.Dataset]:
    """Holds the key for the body, which may refuse or remove more, and then deletes the run."""
    dataset = samples._root_dataset
    with holding(dataset, key):
        record = runs.load_run(runs.refresh(dataset), key)
        fields.removable_paths(dataset, key)
        yield dataset
        runs.save_record(dataset, replace(record, unfinished=(WHOLE_DATASET,)))
        runs.erase(dataset, key)
        runs.unregister(dataset, key)


@contextmanager
def holding(dataset: fo.Dataset, key: str) -> Iterator[Claim]:
    """Makes the body the only writer under a key."""
    database = dataset._sample_collection.database
    try:
        with hold_claim(database, runs.dataset_id(dataset), RunFields(key).key) as claim:
            yield claim
    except (ConnectionFailure, OperationFailure) as error:
        if isinstance(error, OperationFailure) and error.code not in _SHUTDOWN_CODES:
            raise
        raise FixyError(
            f"The connection to the database was lost ({error}). Your labels are untouched. "
            "Run again once it is back"
        ) from error


def _view_digest(samples: SampleCollection) -> str:
    stages = runs.serialize_stages(samples)
    return blake2b("".join(stages).encode(), digest_size=8).hexdigest() if stages else WHOLE_DATASET


def _check_same_job(earlier: RunRecord, record: RunRecord) -> None:
    def job(run: RunRecord) -> dict[str, Any]:
        given = {argument: run.layout.get(name) for name, argument in _FIXED.items()}
        given["pred_field"] = sorted(given["pred_field"] or ())
        return {"task": run.task, **given, "fields": sorted(run.label_fields)}

    before, now = job(earlier), job(record)
    for name in now:
        if before[name] != now[name]:
            raise FixyError(
                f"The key {record.key!r} holds a run with ",
                Mention(name, before[name]),
                ", and this one has ",
                Mention(name, now[name]),
                ". Choose another key, or delete those results first",
            )
