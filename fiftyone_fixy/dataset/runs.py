"""What is known about a run: a FiftyOne custom run, and a copy for clones of views, which drop runs."""

import json
from dataclasses import field
from datetime import datetime, timezone
from typing import Any

import fiftyone as fo
import fiftyone.core.odm as foo
import fiftyone.core.runs as fors
from bson import json_util
from fiftyone.core.collections import SampleCollection
from gridfs import GridFS
from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass

from ..errors import FixyError, Job
from . import fields
from .names import MARK, MEND_ISSUE, MEND_REASON, RunFields
from .queue_view import delete_queue_view
from .reading.values import Document
from .records import read_record

RUN_VERSION = 3  # among the settings, version 2 has no map_region or camera_model, and version 1 no guideline
METHOD = "fixy"


@dataclass(frozen=True)
class RunRecord:
    key: str
    task: str
    layout: dict[str, Any]
    settings: dict[str, Any]
    label_fields: tuple[str, ...]
    extra_fields: tuple[str, ...] = ()
    given_model: bool = False  # rather than learned from this data
    unfinished: tuple[str, ...] = ()  # digests of the views on which writing began and has not ended
    finished_at: str | None = None  # ISO 8601
    summary: dict[str, Any] = field(default_factory=dict)
    version: int = RUN_VERSION  # of the format in which it was stored

    @property
    def complete(self) -> bool:
        return not self.unfinished

    def to_json(self) -> str:
        """As text, since class names and counted things may hold what MongoDB bars from keys."""
        return json.dumps(_RECORD.dump_python(self))

    @classmethod
    def from_json(cls, text: str) -> "RunRecord":
        return read_record(_RECORD, json.loads(text), "run", RUN_VERSION)


_RECORD = TypeAdapter(RunRecord)


# Stored runs name these two classes by their import path: see `store.runs` before moving them.
class FixyRunConfig(fors.RunConfig):
    record: str


class FixyRun(fors.Run):
    """Makes FiftyOne's own `delete_run` remove the fields too. Verdicts stay."""

    def get_fields(self, samples: SampleCollection, key: str) -> list[str]:
        return fields.removable_paths(samples._root_dataset, key)

    def cleanup(self, samples: SampleCollection, key: str) -> None:
        dataset, own_key = samples._root_dataset, RunRecord.from_json(self.config.record).key
        if _entries(dataset).get(own_key, {}).get("key") == key:  # else the fields are a later run's
            erase(dataset, own_key)


def list_runs(samples: SampleCollection) -> list[str]:
    """The keys of the dataset's runs, finished or not."""
    return sorted(_stored_records(samples._root_dataset))


def list_records(samples: SampleCollection) -> list[RunRecord]:
    """Those runs, in the same order."""
    return [RunRecord.from_json(text) for _, text in sorted(_stored_records(samples._root_dataset).items())]


def computed_attributes(dataset: fo.Dataset) -> set[str]:
    """The attributes that Fixy and FiftyOne's evaluations write on boxes. All others are people's."""
    evaluated = {key + ending for key in dataset.list_evaluations() for ending in ("", "_id", "_iou")}
    return evaluated.union(
        [MEND_ISSUE, MEND_REASON], *(RunFields(key).on_boxes for key in list_runs(dataset))
    )


def find_run(samples: SampleCollection, key: str) -> RunRecord | None:
    text = _stored_records(samples._root_dataset).get(key)
    return None if text is None else RunRecord.from_json(text)


def load_run(samples: SampleCollection, key: str) -> RunRecord:
    """The run as the database has it now, whichever process wrote it."""
    if (record := find_run(samples, key)) is None:
        keys = list_runs(samples)
        raise FixyError(
            f"The dataset has no Fixy run with the key {key!r}. ",
            *([f"Its keys are {keys}"] if keys else ["Run ", Job("compute_fixy"), " first"]),
        )
    return record


def load_model_json(samples: SampleCollection, key: str) -> str | None:
    file_id = _entries(samples._root_dataset).get(key, {}).get("results")
    file = file_id and GridFS(foo.get_db_conn()).find_one(file_id)
    return json.loads(file.read())["model"] if file else None


def load_view(samples: SampleCollection, key: str) -> SampleCollection:
    """The view of the latest run, or the dataset where that is not known."""
    dataset = refresh(samples._root_dataset)
    entry = _entries(dataset).get(key)
    return dataset.load_run_view(entry["key"]) if entry else dataset


def has_fields(samples: SampleCollection, paths: list[str]) -> bool:
    """Looks again before saying no, since another process may have made the run."""
    dataset = samples._root_dataset
    return all(map(dataset.has_field, paths)) or all(map(refresh(dataset).has_field, paths))


def check_key_is_free(dataset: fo.Dataset, key: str) -> None:
    if dataset.has_run(key) and _entries(dataset).get(key, {}).get("key") != key:
        ours = dataset._doc.runs[key].config.get("method") == METHOD
        whose = "that was renamed" if ours else "of another tool"
        raise FixyError(f"The key {key!r} names a run {whose} on this dataset. Choose another key")


def register(samples: SampleCollection, record: RunRecord, model_json: str | None, keep_view: bool) -> None:
    """Starts the run's entry. An earlier one is changed in place, so that no moment is without one."""
    dataset, entries = samples._root_dataset, foo.get_db_conn().runs
    config, earlier = FixyRunConfig(method=METHOD, record=record.to_json()), _entries(dataset).get(record.key)
    if earlier and earlier["key"] == record.key:
        now = datetime.now(timezone.utc)
        values = {"config": config.serialize(), "timestamp": now, "version": fo.__version__}
        view = {} if keep_view else {"view_stages": serialize_stages(samples)}
        entries.update_one({"_id": earlier["_id"]}, {"$set": values | view})
    else:
        # One is left unlisted if a run was killed just here.
        entries.delete_many({"_dataset_id": dataset._doc.id, "key": record.key, "config.method": METHOD})
        samples.register_run(record.key, config)
        if earlier:
            entries.update_one({"_id": earlier["_id"]}, {"$set": {"config.superseded": True}})
    if model_json != load_model_json(dataset, record.key):
        _replace_model(dataset, config, record.key, model_json)
    refresh(dataset)


def save_record(dataset: fo.Dataset, record: RunRecord) -> None:
    text = record.to_json()
    findings = dataset.get_field(RunFields(record.key).findings)
    if findings is not None and MARK in (findings.info or {}):
        findings.info = findings.info | {MARK: findings.info[MARK] | {"run": text}}
        findings.save()
    if entry := _entries(dataset).get(record.key):
        dataset.update_run_config(entry["key"], FixyRunConfig(method=METHOD, record=text))


def erase(dataset: fo.Dataset, key: str) -> None:
    """Removes the run's fields and saved view."""
    paths = fields.removable_paths(dataset, key)
    delete_queue_view(dataset, key)
    fields.remove(dataset, paths)


def unregister(dataset: fo.Dataset, key: str) -> None:
    if entry := _entries(dataset).get(key):
        FixyRun.delete_run(dataset, entry["key"], cleanup=False)


def dataset_of(samples: SampleCollection) -> fo.Dataset:
    return samples._root_dataset


def dataset_id(samples: SampleCollection) -> str:
    return str(samples._root_dataset._doc.id)


def stages_for_the_app(view: fo.DatasetView) -> list[Document]:
    return view._serialize()


def serialize_stages(samples: SampleCollection) -> list[str]:
    return [json_util.dumps(stage) for stage in samples.view()._serialize(include_uuids=False)]


def refresh(dataset: fo.Dataset) -> fo.Dataset:
    """Takes in what other processes did to the schema and runs, without losing unsaved settings."""
    dataset.save()
    dataset._reload(hard=True)
    return dataset


def _replace_model(dataset: fo.Dataset, config: FixyRunConfig, key: str, model_json: str | None) -> None:
    """The old one goes last. FiftyOne's own saving deletes it first, and can fail to link the new one."""
    database, entry = foo.get_db_conn(), _entries(dataset)[key]
    results = json.dumps(fors.RunResults(dataset, config, key, model=model_json).serialize()).encode()
    file_id = model_json and GridFS(database).put(results, content_type="application/json")
    database.runs.update_one({"_id": entry["_id"]}, {"$set": {"results": file_id}})
    if entry.get("results"):
        GridFS(database).delete(entry["results"])


def _entries(dataset: fo.Dataset) -> dict[str, Document]:
    """FiftyOne's entry for each run, by the key of its fields.

    `rename_run` changes only an entry's name. It stays the run's until a new run takes that key again.
    """
    listed = list(fields.dataset_document(dataset, ["runs"]).get("runs", {}).values())
    query = {"_id": {"$in": listed}, "config.method": METHOD, "config.superseded": None}
    entries: dict[str, Document] = {}
    for entry in foo.get_db_conn().runs.find(query):
        key = json.loads(entry["config"]["record"])["key"]
        if key not in entries or entry["key"] == key:
            entries[key] = entry
    return entries


def _stored_records(dataset: fo.Dataset) -> dict[str, str]:
    records = {}
    for name, info in fields.stored_schema(dataset).items():
        if "run" in (mark := fields.mark_in(info)) and mark["name"] == name:
            records[mark["key"]] = mark["run"]
    return records | {key: entry["config"]["record"] for key, entry in _entries(dataset).items()}
