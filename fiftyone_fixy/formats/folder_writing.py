"""What the writers of labelling tools' layouts share."""

import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from ..dataset.cuboids import Cuboid
from ..dataset.labels_out import LabelledFrame
from ..sensors import read_cloud, write_pcd
from .edits import Place, SceneEdits
from .output import Output

Put = Callable[[str, bytes], object]  # takes a file's path within its scene's folder, and its content


@contextmanager
def files_in(output: Output, folder: str, zipped: bool = False) -> Iterator[Put]:
    """Writes into a folder of the export, or into a zip file of that name."""
    if zipped:
        with zipfile.ZipFile(
            output.path(f"{folder}.zip"), "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as packed:
            yield packed.writestr
    else:
        yield lambda name, content: output.path(str(PurePosixPath(folder, name))).write_bytes(content)


def delivered_folder(edits: SceneEdits, output: Output) -> str:
    """Where an imported scene was within its delivery. Any other gets a folder of its name."""
    if edits.source is None or edits.source.notes["zipped"]:
        return output.name_for(edits.scene.name)
    return str(edits.source.notes["folder"])


def delivered_file(edits: SceneEdits, name: str) -> Path | None:
    """The copy of an imported file, by its path from the scene's folder."""
    if edits.source is None:
        return None
    folder = PurePosixPath(edits.source.notes["folder"])
    path = folder.parent / name.removeprefix("../") if name.startswith("../") else folder / name
    return edits.source.files.get(str(path))


def pcd_of(frame: LabelledFrame) -> bytes:
    """Its own file where that will do, as it may hold colours. An empty cloud where it has none."""
    cloud = frame.points()
    own = read_cloud(frame.cloud) if frame.cloud and frame.cloud.suffix.lower() == ".pcd" else None
    if frame.cloud and cloud and own and np.array_equal(cloud.points, own.points):
        return frame.cloud.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        write_pcd(path := Path(folder, "cloud.pcd"), cloud.with_intensity() if cloud else np.empty((0, 3)))
        return path.read_bytes()


def track_names(edits: SceneEdits, one_class: bool) -> dict[Cuboid, str | None]:
    """Each box's track by the source's id. New tracks get the next whole numbers."""
    boxes = [box for _, box in edits.boxes]
    names = {track_name(box) or "" for box in (*boxes, *edits.before.values())}
    unused = count(max((int(name) for name in names if name.isdecimal()), default=-1) + 1)
    ids = edits.object_ids(lambda name: name, lambda _: str(next(unused)), one_class)
    return {box: None if box.track is None else ids[box] for box in boxes}


def track_name(box: Cuboid) -> str | None:
    return None if box.track is None else box.original_id or str(box.track)


def added_by_frame(edits: SceneEdits) -> dict[int, list[Cuboid]]:
    added = defaultdict(list)
    for frame, box in edits.added:
        added[frame.number].append(box)
    return added


def new_key_frames(edits: SceneEdits) -> set[Place]:
    """The boxes that a tool which interpolates must take as they are: edited ones, and their neighbours."""
    tracks = defaultdict(list)
    for place, box in sorted(edits.before.items()):
        tracks[place if box.track is None else box.track].append(place)
    keys = set()
    for places in tracks.values():
        for position, place in enumerate(places):
            new = edits.after.get(place)
            if new is None or new.track != edits.before[place].track or edits.is_reshaped(place):
                keys.update(places[max(position - 1, 0) : position + 2])
    return keys & edits.after.keys()
