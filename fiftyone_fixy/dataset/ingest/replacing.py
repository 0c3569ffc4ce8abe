"""Whether a new dataset may take a name, and what would be lost with the one that has it."""

import zlib
from collections.abc import Iterable
from typing import Any

import fiftyone as fo

from ...errors import FixyError, pass_option
from ..reading.documents import labels_of
from ..reading.values import Document
from ..review.fields import human_work
from ..source_copy import LABEL_FIELD

_INFO_KEY = "imported_labels_v1"


class LabelDigest:
    """Changes when a label is added or deleted, or an attribute that it was imported with is edited."""

    def __init__(self) -> None:
        self._sum, self._names = 0, {"index", "tags"}

    def add(self, samples: Iterable[Document]) -> None:
        for sample in samples:
            for box in labels_of(sample, LABEL_FIELD) or ():
                names = sorted(name for name in box if name[0] != "_" and box[name] not in (None, [], {}))
                self._names.update(names)
                # Saving a sample turns a whole number into a float where its field is declared so.
                values = [float(box[name]) if type(box[name]) is int else box[name] for name in names]
                self._sum += zlib.crc32(repr((names, values)).encode())

    def as_info(self) -> dict[str, Any]:
        return {_INFO_KEY: {"digest": f"{self._sum:x}", "attributes": sorted(self._names)}}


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
            f"A dataset named {name!r} exists. Choose another name, or ",
            pass_option("overwrite", True),
            " to replace it.",
        )
    elif not force and (work := _work_in(fo.load_dataset(name, reload=True))):
        raise FixyError(
            f"Replacing {name!r} would drop people's work: {', '.join(work)}. Choose another name, or ",
            pass_option("force", True),
            " to drop it all the same.",
        )


def _work_in(dataset: fo.Dataset) -> list[str]:
    work = human_work(dataset)
    samples = dataset._sample_collection
    if tagged := samples.count_documents({"tags.0": {"$exists": True}}):
        work.append(f"tags on {tagged} samples")
    if imported := dataset.info.get(_INFO_KEY):
        digest = LabelDigest()
        digest.add(samples.find({}, [f"{LABEL_FIELD}.detections.{name}" for name in imported["attributes"]]))
        if digest.as_info()[_INFO_KEY]["digest"] != imported["digest"]:
            work.append("labels that were edited or tagged since the import")
    return work
