"""Which of a dataset's fields are Fixy's, and which view a run was made on."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import fiftyone as fo
from bson import json_util

from .fields import declared_fields, mark_in
from .names import MARK


def run_field_names(dataset: fo.Dataset, key: str) -> set[str]:
    """The last parts of the paths that a run wrote, less the attributes of its proposals."""
    names = {name for name, info in _infos(dataset) if mark_in(info).get("key") == key}
    return {name for name in names if name.startswith(f"{key}_")}


def result_field_names(dataset: fo.Dataset) -> set[str]:
    """Those of every run, review and round of labeling."""
    marked = {name for name, info in _infos(dataset) if mark_in(info) or f"{MARK}_rounds" in info}
    return {name for name in marked if "_" in name}


def stored_stages(dataset: fo.Dataset, key: str) -> list[str]:
    """The serialized view of the latest run under a key. It is empty for the dataset, or with no run."""
    return list(dataset._doc.runs[key].view_stages or ()) if dataset.has_run(key) else []


def build_view(dataset: fo.Dataset, stages: Sequence[str]) -> fo.DatasetView:
    return fo.DatasetView._build(dataset, [json_util.loads(stage) for stage in stages])


def mentions(stages: Any, fields: set[str]) -> bool:
    """Whether a view's stages, as text or as documents, name any of these fields."""
    return not fields.isdisjoint(re.findall(r"\w+", json_util.dumps(stages)))


def _infos(dataset: fo.Dataset) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((path.rpartition(".")[2], field.info or {}) for path, field in declared_fields(dataset).items())
