"""Whether a new dataset may take a name, and what would be lost with the one that has it."""

import zlib
from collections.abc import Iterable
from typing import Any

import fiftyone as fo

from ...errors import FixyError
from ..reading.values import Document
from ..review.fields import human_work
from ..source_copy import LABEL_FIELD

_INFO_KEY = "imported_labels_digest_v1"
_EDITABLE = ("label", "index", "tags", "location", "dimensions", "rotation")


class LabelDigest:
    """Changes when a label is added, deleted, redrawn, reclassed, relinked or tagged, whatever the order."""

    def __init__(self) -> None:
        self._sum = 0

    def add(self, samples: Iterable[Document]) -> None:
        for sample in samples:
            for box in (sample.get(LABEL_FIELD) or {}).get("detections") or ():
                self._sum += zlib.crc32(repr([box.get(name) for name in _EDITABLE]).encode())

    def as_info(self) -> dict[str, Any]:
        return {_INFO_KEY: f"{self._sum:x}"}


def check_name(name: str | None, overwrite: bool, force: bool = False) -> None:
    """Refuses a name that cannot be given to a new dataset."""
    if name is None:
        return
    if not fo.dataset_exists(name):
        try:
            fo.core.dataset._validate_dataset_name(name)
        except ValueError as error:
            raise FixyError(f"Cannot name a dataset {name!r}: {error}") from error
    elif not overwrite:
        raise FixyError(
            f"A dataset named {name!r} exists. Choose another name, or replace it with overwrite=True "
            "(--overwrite)."
        )
    elif not force and (work := _work_in(fo.load_dataset(name, reload=True))):
        raise FixyError(
            f"Replacing {name!r} would drop people's work: {', '.join(work)}. Choose another name, "
            "or drop it all the same: import with force=True (--force), or delete the dataset first."
        )


def _work_in(dataset: fo.Dataset) -> list[str]:
    work = human_work(dataset)
    samples = dataset._sample_collection
    if tagged := samples.count_documents({"tags.0": {"$exists": True}}):
        work.append(f"tags on {tagged} samples")
    if _INFO_KEY in dataset.info:
        digest = LabelDigest()
        digest.add(samples.find({}, [f"{LABEL_FIELD}.detections.{name}" for name in _EDITABLE]))
        if digest.as_info()[_INFO_KEY] != dataset.info[_INFO_KEY]:
            work.append("labels that were edited or tagged since the import")
    return work
