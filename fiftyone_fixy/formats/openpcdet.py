"""OpenPCDet's custom layout: for each frame, a text file in `labels` and a cloud in `points`."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from ..dataset.cuboids import Cuboid
from ..dataset.labels_out import LabelledFrame
from ..dataset.reading.timeline import natural_key
from ..errors import pass_option
from ..sensors import CLOUD_SUFFIXES
from .arguments import Fps, Help, Lidar, Results, Scenes
from .clock import UnknownRateError
from .edits import SceneEdits
from .folder_writing import added_by_frame, delivered_file, files_in
from .folders import SceneFiles, SceneFolders, Source, files_by_stem
from .frame_names import frame_stems
from .json_files import finite, reading
from .kitti.files import split_lines
from .output import Output
from .recording import SHAPE, BoxField, Recording
from .registry import LabelFormat

_AFTER_SCENE = "@"  # the layout has no scenes, so an export puts each one's name in front of its frames'
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class PcdetFolders(SceneFolders):
    """OpenPCDet's custom layout, with labels/*.txt and points/*.npy."""

    format = "openpcdet"
    patterns = ("labels/[!.]*.txt",)
    expected = "labels in OpenPCDet's custom layout: a folder with labels/*.txt"

    def __init__(
        self,
        source: Source,
        *,
        results: Results = (),
        scenes: Scenes = None,
        fps: Fps = None,
        unrelated: Annotated[bool, Help("The frames are no sequence, so each is a scene.", bool)] = False,
        lidar: Lidar = True,
    ) -> None:
        self._unrelated = unrelated
        self._frames: dict[tuple[Path, str], dict[str, tuple[Path | None, Path]]] = defaultdict(dict)
        super().__init__(source, results=results, scenes=scenes, fps=fps, lidar=lidar)

    def __iter__(self) -> Iterator[Recording]:
        try:
            yield from super().__iter__()
        except UnknownRateError as error:
            advice = pass_option("unrelated", True)
            raise UnknownRateError(error.message, " If the frames are no sequence, ", advice, ".") from error

    def scene_names(self, folder: Path, name: str) -> list[str]:
        labels = files_by_stem(folder / "labels", [".txt"])
        clouds = files_by_stem(folder / "points", CLOUD_SUFFIXES)
        names: dict[str, None] = {}
        for stem in sorted({*labels, *clouds}, key=natural_key):
            scene = stem if self._unrelated else stem.rpartition(_AFTER_SCENE)[0] or name
            cloud = clouds.get(stem, folder / "points" / f"{stem}.npy")
            names[scene], self._frames[folder, scene][stem] = None, (labels.get(stem), cloud)
        return list(names)

    def read_scene(self, name: str, folder: Path, human: bool) -> SceneFiles:
        frames = self._frames[folder, name]
        labels, clouds = zip(*frames.values(), strict=True)
        rows = [row | {"frame": n} for n, path in enumerate(labels) if path for row in _rows(path, human)]
        boxes = BoxField(pd.DataFrame(rows or {"frame": []}), np.array([path is not None for path in labels]))
        names = [cloud.name.rpartition(_AFTER_SCENE)[2] for cloud in clouds]
        return SceneFiles(list(frames), clouds, boxes, list(filter(None, labels)), names=names)


def _rows(path: Path, human: bool) -> Iterator[dict[str, object]]:
    """Numbers after the heading, such as a speed, are passed over. A detector's score follows the class."""
    for line, cells in split_lines(path):
        with reading(f"{path}, line {line}"):
            scored = not human and len(cells) > 8 and not _NUMBER.fullmatch(cells[-2])
            *numbers, label = cells[:-1] if scored else cells
            if len(numbers) < len(SHAPE) or not label or not all(map(_NUMBER.fullmatch, numbers)):
                raise ValueError(
                    f"expected x y z dx dy dz heading and a class, not {' '.join(cells)[:200]!r}"
                )
            row = dict(zip(SHAPE, finite(numbers[: len(SHAPE)], len(SHAPE)), strict=True))
            score = {"confidence": float(cells[-1])} if scored else {}
        yield row | score | {"label": label, "source_id": str(line)}


def write_openpcdet(scenes: Iterable[SceneEdits], output: Output) -> None:
    usable, unusable = [], 0
    for edits in scenes:
        frames, added, source = edits.scene.frames, added_by_frame(edits), edits.source
        if source:
            stems = [source.notes["frames"][str(frame.number)] for frame in frames]
        else:
            scene = output.name_for(edits.scene.name)
            stems = [f"{scene}{_AFTER_SCENE}{stem}" for stem in frame_stems(frames)]
        with files_in(output, source.notes["folder"] if source and not source.notes["zipped"] else "") as put:
            for frame, stem in zip(frames, stems, strict=True):
                delivered = delivered_file(edits, name := f"labels/{stem}.txt")
                if delivered is None and frame.boxes is None:
                    continue
                lines = _lines(edits, frame.number, delivered, added[frame.number])
                put(name, "".join(f"{line}\n" for line in lines).encode())
                cloud = _npy_of(frame) if source is None and output.with_clouds else None
                if cloud:
                    put(f"points/{stem}.npy", cloud)
                if source is None and lines and (cloud or not output.with_clouds):
                    usable.append(stem)
                else:
                    unusable += source is None or not lines
    if usable:
        output.path("ImageSets/train.txt").write_text("".join(f"{stem}\n" for stem in usable), "utf-8")
    if unusable:
        output.notes.append(
            f"{unusable:,} frames lack boxes or points: OpenPCDet needs them left out of ImageSets."
        )


def _lines(edits: SceneEdits, frame: int, delivered: Path | None, added: list[Cuboid]) -> list[str]:
    lines, extras = [], 0
    for line, cells in split_lines(delivered) if delivered else ():
        extras = len(cells) - len(SHAPE) - 1
        if new := edits.after.get(place := (frame, str(line))):
            shape = _shape_cells(new) if edits.is_reshaped(place) else cells[: len(SHAPE)]
            lines.append(" ".join([*shape, *cells[len(SHAPE) : -1], _class_cell(new)]))
    return lines + [" ".join([*_shape_cells(box), *"0" * extras, _class_cell(box)]) for box in added]


def _shape_cells(box: Cuboid) -> list[str]:
    return [f"{value:.6f}" for value in box.upright]


def _class_cell(box: Cuboid) -> str:
    return re.sub(r'[\s,;"]+', "_", box.label)


def _npy_of(frame: LabelledFrame) -> bytes | None:
    """With the four features that OpenPCDet's configuration expects."""
    if (cloud := frame.points()) is None:
        return None
    points = cloud.with_intensity()
    np.save(content := io.BytesIO(), np.pad(points, [(0, 0), (0, 4 - points.shape[1])]).astype("<f4"))
    return content.getvalue()


FORMAT = LabelFormat("openpcdet", PcdetFolders, write_openpcdet)
