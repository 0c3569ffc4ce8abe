"""What an import keeps of a scene's label files, so that an export can change no more than people did."""

import json
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import FixyError
from .reading.documents import labels_of
from .reading.values import Document
from .records import check_version

LABEL_FIELD = "ground_truth"
SOURCE_COPY_FIELD = "source_copy"
SOURCE_COPY_VERSION = 1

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


def load_copy(path: Path) -> SourceCopy:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _lost(error) from error
    check_version("copy of imported files", stored.get("version"), SOURCE_COPY_VERSION)
    files = {name: path.parent / _FILES / name for name in stored["files"]}
    if absent := [path for path in files.values() if not path.is_file()]:
        raise _lost(f"{absent[0]} is missing")
    boxes = {int(frame): listed for frame, listed in stored["boxes"].items()}
    return SourceCopy(stored["format"], files, stored["notes"], boxes)


def _lost(cause: object) -> FixyError:
    return FixyError(
        f"Cannot read the copy of the imported files: {cause}. Restore it, or export with "
        "from_scratch=True (--from-scratch), which writes only what the dataset holds."
    )
