"""What an import keeps of a scene's label files, so that an export can change no more than people did."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import FixyError, pass_option
from .reading.documents import labels_of
from .reading.values import Document, is_set
from .records import check_version

LABEL_FIELD = "ground_truth"
SOURCE_COPY_FIELD = "source_copy"
SOURCE_COPY_VERSION = 1
IMPORTED_TABLE = "imported_table_v1"  # in the dataset's info: its path, and whether it held results

# Attributes that an export gives to the boxes of a finding, each with its reason. An import takes them off.
SUSPECT, PROPOSED = MARKS = "fixy_suspect", "fixy_proposed"

_FILES = "files"
_NOT_KEPT = ("_id", "_cls", "attributes", "tags", "bounding_box")


@dataclass(frozen=True)
class SourceFiles:
    format: str
    files: Mapping[str, Path]  # by their path in an export. Scenes may share them.
    notes: Mapping[str, Any] = field(default_factory=dict)  # JSON, from the format's reader to its writer


@dataclass(frozen=True)
class SourceCopy(SourceFiles):
    boxes: Mapping[int, list[Document]] = field(default_factory=dict)  # as imported, by frame number


def save_copy(folder: Path, source: SourceFiles, samples: list[Document]) -> Path:
    """Returns the file that describes the copy. Its name starts with the format's."""
    folder.mkdir(exist_ok=True)
    for name, original in source.files.items():
        if not (copy := folder / _FILES / name).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
    boxes = {
        sample["frame"]: [
            {name: value for name, value in box.items() if name not in _NOT_KEPT}
            for box in labels_of(sample, LABEL_FIELD) or ()
        ]
        for sample in samples
    }
    path = folder / f"{source.format}-{uuid.uuid4().hex}.json"
    described = {"format": source.format, "files": list(source.files), "notes": source.notes}
    path.write_text(json.dumps({"version": SOURCE_COPY_VERSION, **described, "boxes": boxes}))
    return path


def is_copy_of(path: str | None, format: str | None) -> bool:
    return path is not None and os.path.basename(path).rpartition("-")[0] == format


def check_replaceable(samples: Any, target: Path) -> None:
    """A table has no copy and is written anew, so the imported one is replaced only if no row is lost."""
    imported = samples._root_dataset.info.get(IMPORTED_TABLE)
    if imported and target.resolve() == Path(imported["path"]) and target.exists():
        lost = "its detections" if imported["with_results"] else None
        if lost := lost or (samples.view()._stages and "what the view leaves out"):
            raise FixyError(f"Replacing the imported table {target} would lose {lost}. Choose another path.")


def drop_marks(samples: list[Document]) -> int:
    """Takes an export's marks off the labels, and returns how many boxes went as mere proposals."""
    dropped = 0
    for boxes in filter(None, (labels_of(sample, LABEL_FIELD) for sample in samples)):
        kept = [box for box in boxes if not is_set(box.pop(PROPOSED, None))]
        for box in kept:
            box.pop(SUSPECT, None)
        dropped, boxes[:] = dropped + len(boxes) - len(kept), kept
    return dropped


def load_copy(path: Path, with_files: bool = True) -> SourceCopy:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _lost(error) from error
    check_version("copy of imported files", stored.get("version"), SOURCE_COPY_VERSION)
    files = {name: path.parent / _FILES / name for name in stored["files"] if with_files}
    if absent := [path for path in files.values() if not path.is_file()]:
        raise _lost(f"{absent[0]} is missing")
    boxes = {int(frame): listed for frame, listed in stored["boxes"].items()}
    return SourceCopy(stored["format"], files, stored["notes"], boxes)


def _lost(cause: object) -> FixyError:
    return FixyError(
        f"Cannot read the copy of the imported files: {cause}. Restore it, or ",
        pass_option("from_scratch", True),
        " to export only what the dataset holds.",
    )
