"""Any dataset's labels for an export, scene by scene."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..collector import collector_paused
from ..errors import FixyError
from ..geometry import SE3, NDArrayInt, PinholeCamera
from ..sensors import Cloud, cloud_files, read_cloud
from .cuboids import Cuboid, cuboids_of, poses_of, upright_boxes
from .reading import Layout, ScenePlan, StoredScene, fetch_frames, read_scene
from .reading.documents import labels_of, visible_ids
from .reading.shapes import undo_kitti_zoo
from .reading.values import Document, dig
from .source_copy import LABEL_FIELD, SOURCE_COPY_FIELD, is_copy_of

if TYPE_CHECKING:
    from fiftyone.core.collections import SampleCollection

__all__ = ["Cuboid", "LabelledFrame", "LabelledScene", "read_labels"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    number: int  # the source's, or else its position in the scene
    boxes: list[Cuboid] | None  # None where it is not labelled
    time_s: float = np.nan
    stamp: float = np.nan  # its time as stored, in any unit
    world_from_frame: SE3 | None = None
    sample_id: str = ""
    media: str | None = None  # the sample's file, if that is or names a cloud
    source_file: str | None = None
    source_cloud: str | None = None  # where the import moved its points into the boxes' frame
    source_copy: str | None = None
    points: Callable[[], Cloud | None] = lambda: None  # in the boxes' coordinates

    @cached_property
    def cloud(self) -> Path | None:
        clouds = cloud_files(self.media) if self.media else []
        return clouds[0] if len(clouds) == 1 else None

    @property
    def file(self) -> str | None:
        """The source's name for it."""
        return self.source_file or (self.cloud.name if self.cloud else None)

    @property
    def file_name(self) -> str | None:
        """Without any folder."""
        return self.file and (PureWindowsPath(self.file).name or None)


@dataclass(frozen=True)
class LabelledScene:
    name: str
    frames: list[LabelledFrame]
    cameras: list[PinholeCamera]
    moved_out_of_world: bool = False  # the dataset stores these boxes in world coordinates
    beyond_view: bool = False  # it has frames or boxes that the view hides
    earlier_copy: str | None = None  # of the files to edit, where a redelivery came without them
    unlabelled: list[LabelledFrame] = field(default_factory=list)  # those taken out of `frames`


def read_labels(
    samples: "SampleCollection",
    given: Mapping[str, Any],
    own_format: str | None = None,
    keep_world: bool = False,
    report: Callable[[float], None] = lambda share: None,
) -> Iterator[LabelledScene]:
    """What a dataset or view holds. Fields that are not `given` are those of an audit, or else guessed.

    A scene that was imported from `own_format` comes whole and as stored, whatever the view hides.
    The others' boxes are in the sensor's frame, unless they `keep_world` coordinates.
    """
    from .deliveries.archive import list_deliveries
    from .reading.listing import REPEATED_FRAMES
    from .reading.planning import plan_scenes
    from .runs import computed_attributes

    plan, dataset = plan_scenes(samples, _layout(samples, given)), samples._root_dataset
    if repeated := plan.counts[REPEATED_FRAMES]:
        raise FixyError(f"{repeated} frames have the scene and time of another. Leave them out with a view.")
    earlier = [
        f"{each.field}.{SOURCE_COPY_FIELD}" for each in reversed(list_deliveries(dataset, LABEL_FIELD))
    ]
    computed, copy_paths = computed_attributes(dataset), [SOURCE_COPY_FIELD, *earlier]
    reader = _Reader(dataset._sample_collection, computed, copy_paths, own_format, keep_world)
    done, total = 0, sum(map(len, plan.scenes))
    for piece in plan.scenes:
        with collector_paused():
            scenes = reader.read(piece)
        yield from scenes
        report((done := done + len(piece)) / total)


@dataclass(frozen=True)
class _Reader:
    collection: Any
    computed: set[str]
    copy_paths: list[str]  # where a sample names the copy of each delivery, the latest first
    own_format: str | None
    keep_world: bool

    def read(self, piece: ScenePlan) -> list[LabelledScene]:
        stored, layout = read_scene(self.collection, piece), piece.layout
        paths = [layout.label_field, "filepath", "source_file", "source_cloud", *self.copy_paths]
        paths += [layout.scene_field, layout.time_field]

        def fetch(rows: Any) -> dict[Any, Document]:
            found = fetch_frames(self.collection, piece.take(rows), filter(None, paths))
            return {sample["_id"]: sample for _, sample in found}

        samples, visible = fetch(piece.in_view), visible_ids(self.collection, piece)
        own = any(map(self._own_copies, samples.values()))
        hidden = ~piece.in_view & piece.sequential
        beyond_view = own and bool(hidden.any() or not stored.scene.boxes.in_view.all())
        if own:
            samples, visible = samples | fetch(hidden), None
        moves = stored.stored_from_scene is not None and not (own or self.keep_world)
        rows = {row: samples[each] for row, each in enumerate(stored.sample_ids) if each in samples}
        frames = list(_frames(stored, rows, self._boxes(stored, rows, visible, moves), moves))
        lenses = (next(filter(None, camera.calibration), None) for camera in stored.scene.cameras)
        scene = LabelledScene(piece.name, frames, list(filter(None, lenses)), moves, beyond_view)
        if piece.sequential:
            return [replace(scene, earlier_copy=self._earlier_copy(list(rows.values())))]
        names = (str(dig(sample, layout.scene_field or "") or sample["_id"]) for sample in rows.values())
        return [
            replace(scene, name=name, frames=[frame], earlier_copy=self._earlier_copy([sample]))
            for name, frame, sample in zip(names, frames, rows.values(), strict=True)
        ]

    def _own_copies(self, sample: Document) -> list[str]:
        copies = (_text(dig(sample, path)) for path in self.copy_paths)
        return [copy for copy in copies if copy and is_copy_of(copy, self.own_format)]

    def _earlier_copy(self, samples: list[Document]) -> str | None:
        """The latest one in the format that has all these frames, unless that is their present one."""
        if len(self.copy_paths) == 1 or not samples:
            return None
        first, *others = map(self._own_copies, samples)
        copy = next((copy for copy in first if all(copy in own for own in others)), None)
        return None if all(sample.get(SOURCE_COPY_FIELD) == copy for sample in samples) else copy

    def _boxes(
        self, stored: StoredScene, samples: dict[int, Document], visible: Any, moves: bool
    ) -> dict[int, list[Cuboid]]:
        """By the row of each labelled frame."""
        listed = {}
        for row, sample in samples.items():
            if (labels := labels_of(sample, stored.plan.layout.sources[0].field)) is not None:
                shown = None if visible is None else visible.get((sample["_id"], 0))
                listed[row] = labels if shown is None else [b for b in labels if b.get("_id") in shown]
        read = cuboids_of(list(chain.from_iterable(listed.values())), stored.id_attr, self.computed)
        if shapeless := read.count(None):
            logger.warning("Scene %r: left out %d labels that have no 3D shape", stored.plan.name, shapeless)
        remaining = iter(read)
        boxes = {row: list(filter(None, islice(remaining, len(labels)))) for row, labels in listed.items()}
        _to_usual_axes(boxes, stored, moves)
        return boxes


def _layout(samples: "SampleCollection", given: Mapping[str, Any]) -> Layout:
    from .reading.guess import guess_layout
    from .runs import list_records

    used = [Layout.from_dict(run.layout) for run in list_records(samples)]
    fields = ("label_field", "scene_field", "time_field", "pose_field")
    usable = [
        layout
        for layout in used
        if layout.label_field and all(samples.has_field(path) for f in fields if (path := getattr(layout, f)))
    ]
    if unknown := sorted(given.keys() - Layout().to_dict().keys()):
        raise FixyError(f"An export takes no argument {unknown[0]!r}")
    base = usable[0] if usable else guess_layout(samples)
    clock = {"time_unit": None, "fps": None} if given.keys() & {"time_field", "time_unit", "fps"} else {}
    layout = Layout.from_dict(base.to_dict() | clock | dict(given) | {"pred_fields": ()})
    if layout.label_field is None:
        raise FixyError("No field of 3D labels was found. Name the one to export with label_field.")
    return layout


def _frames(
    stored: StoredScene, samples: dict[int, Document], boxes: dict[int, list[Cuboid]], moves: bool
) -> Iterator[LabelledFrame]:
    piece, layout, frames = stored.plan, stored.plan.layout, stored.scene.frames
    numbers: NDArrayInt = np.arange(len(frames)) * piece.sequential
    if (own := frames.number) is not None:
        rising = own[0] >= 0 and (np.diff(own) > 0).all()
        numbers = own if rising or not piece.sequential else numbers
    for row, sample in samples.items():
        time_s, stamp = float(frames.time_s[row]) * piece.sequential, dig(sample, layout.time_field or "")
        has_cloud = frames.cloud_stamp is not None and frames.cloud_stamp[row]
        media = sample.get("filepath") if has_cloud else None
        yield LabelledFrame(
            number=int(numbers[row]),
            boxes=boxes.get(row),
            time_s=time_s,
            stamp=stamp if isinstance(stamp, int | float) and not layout.fps else time_s,
            world_from_frame=None if frames.world_from_frame is None else SE3(frames.world_from_frame[row]),
            sample_id=str(sample["_id"]),
            media=media,
            source_file=_text(sample.get("source_file")),
            source_cloud=_text(sample.get("source_cloud")),
            source_copy=_text(sample.get(SOURCE_COPY_FIELD)),
            points=partial(_points, stored, row, media, moves),
        )


def _points(stored: StoredScene, row: int, media: str | None, moves: bool) -> Cloud | None:
    try:
        cloud = read_cloud(media) if media else None
    except FixyError as error:
        logger.warning("%s. Its frame is exported without points.", error)
        return None
    if cloud is None or stored.stored_from_scene is None or stored.scene.load_points is None:
        return cloud
    # Beside world boxes a cloud may be in either frame, which the audit's loader tells.
    if (seen := stored.scene.load_points(row)) is None:
        return None
    return replace(cloud, points=seen if moves else SE3(stored.stored_from_scene[row]).transform_points(seen))


def _to_usual_axes(by_row: dict[int, list[Cuboid]], stored: StoredScene, moves: bool) -> None:
    """Changes the boxes to what the viewer draws, and with `moves` puts them in the sensor's frame."""
    boxes = list(chain.from_iterable(by_row.values()))
    if stored.axes.legacy:
        for box in boxes:
            box.centre = box.centre[0], box.centre[1] - box.size[1] / 2, box.centre[2]
    if stored.axes.kitti_zoo:
        for box, shape in zip(boxes, undo_kitti_zoo(upright_boxes(boxes))[0].tolist(), strict=True):
            box.centre, box.size, box.angles = tuple(shape[:3]), tuple(shape[3:6]), (0.0, 0.0, shape[6])
    if boxes and moves and stored.stored_from_scene is not None:
        rows = np.repeat(list(by_row), list(map(len, by_row.values())))
        poses = SE3(stored.stored_from_scene[rows]).inverse() @ poses_of(boxes)
        angles = Rotation.from_matrix(poses.rotation).as_euler("XYZ").tolist()
        for box, centre, turn in zip(boxes, poses.translation.tolist(), angles, strict=True):
            box.centre, box.angles = tuple(centre), tuple(turn)


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
