"""An export's files. They are written aside, and put in place only once all are whole."""

import json
import os
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..aside import scratch_folder
from ..dataset.files import file_name
from ..dataset.labels_out import LabelledFrame
from ..errors import FixyError, pass_option
from .paths import inside


class Output:
    def __init__(self, folder: Path, suffix: str, with_clouds: bool = True) -> None:
        self.suffix = suffix  # of the path that the user gave
        self.with_clouds = with_clouds  # where the format cannot use the dataset's as they are
        self.notes: list[str] = []  # sentences for the summary
        self._folder = folder
        self._names: set[str] = set()

    def path(self, name: str) -> Path:
        path = inside(self._folder, name)
        if path.exists():
            raise FixyError(f"Two scenes would both be written to {name}. Export them one at a time.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def name_for(self, scene: str) -> str:
        """Safe for a file, and unlike the others even where a file system ignores case."""
        name, copies = file_name(scene), 1
        while (key := unicodedata.normalize("NFC", name).casefold()) in self._names:
            name = f"{file_name(scene)}_{(copies := copies + 1)}"
        self._names.add(key)
        if name != scene:
            self.notes.append(f"The scene {scene!r} is named {name!r}, to suit any file system.")
        return name

    def write_json(self, name: str, content: Any, indent: int | None = None) -> None:
        self.path(name).write_text(json.dumps(content, indent=indent), "utf-8")


def write_sweep(frame: LabelledFrame, output: Output, name: str, floats_per_point: int) -> None:
    """The frame's cloud, if it has one, as bare floats: x, y, z, intensity and then zeros."""
    if output.with_clouds and (cloud := frame.points()):
        points = cloud.with_intensity()
        np.pad(points, [(0, 0), (0, floats_per_point - points.shape[1])]).astype("<f4").tofile(
            output.path(name)
        )


@contextmanager
def output_at(path: Path, as_file: bool, overwrite: bool, with_clouds: bool = True) -> Iterator[Output]:
    """Files that the export does not write stay as they are. With `as_file`, its one file becomes `path`."""
    if path.exists() and not path.is_dir() and not as_file:
        raise FixyError(f"{path} is a file, and this format is written to a folder")
    suffix = path.suffix.lower()
    try:
        path = path.resolve()  # so that a link stays a link
        with scratch_folder(path if path.is_dir() else path.parent, path.name) as aside:
            (draft := aside / "new").mkdir()
            yield Output(draft, suffix, with_clouds)
            files = sorted(file for file in draft.rglob("*") if file.is_file())
            if as_file and len(files) > 1:
                raise FixyError(f"There are {len(files)} files to write, so give a folder in place of {path}")
            moves = {file: path if as_file else path / file.relative_to(draft) for file in files}
            _move(moves if as_file or path.exists() else {draft: path}, aside, overwrite)
    except OSError as error:
        raise FixyError(f"Nothing was exported to {path}: {error}") from error


def _move(moves: dict[Path, Path], aside: Path, overwrite: bool) -> None:
    for target in moves.values():
        if target.is_dir():
            raise FixyError(f"{target} is a folder. Choose another path.")
        if os.path.lexists(target) and not overwrite:
            advice = pass_option("overwrite", True)
            raise FixyError(f"{target} exists. Choose another path, or ", advice, " to replace it.")
    # The copies come first, so that old and new files stand side by side only for a few renames.
    held = {target: aside / str(number) for number, target in enumerate(moves.values()) if target.exists()}
    for target, copy in held.items():
        shutil.copy2(target, copy)
    done = []
    try:
        for file, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            done.append(file.replace(target))
    except BaseException:
        for target in done:
            held[target].replace(target) if target in held else target.unlink()
        raise
