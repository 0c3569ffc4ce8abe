"""A project of single clouds, with a file in `ann` for each. CVAT's "Sly Point Cloud Format" is one."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...dataset.reading.timeline import natural_key
from ...scene import CameraStream
from ..axes import Axes, geometry_values, heads_along_y
from ..cvat_attributes import KEY_FRAME, TRACK, named_tracks, returned_rows
from ..folders import SceneFiles, SceneFolders
from ..json_files import Json, read_json, reading, text
from ..paths import inside
from ..recording import BoxField, stored_attributes
from .annotation import AXES, cuboid_figures, given_tags, object_id
from .meta import KEY_IDS, META
from .photos import cameras_of, photos_of

ANNOTATIONS, CLOUDS, CVATS_DATASET = "ann", "pointcloud", "ds0"
CVAT_AXES = Axes("XYZ")  # as in three.js


class CloudProjects(SceneFolders):
    """Each dataset of a project is a scene."""

    format = "supervisely"
    patterns = (f"{ANNOTATIONS}/[!.]*.pcd.json",)
    expected = f"project of point clouds: a folder with {ANNOTATIONS}/*.pcd.json"
    in_project = True

    def scene_names(self, folder: Path, name: str) -> list[str]:
        """CVAT gives every dataset one name."""
        return [folder.parent.name if name == CVATS_DATASET else name.removesuffix(f"/{CVATS_DATASET}")]

    def read_scene(self, name: str, folder: Path, human: bool) -> SceneFiles:
        listed = (
            path.relative_to(folder / ANNOTATIONS) for path in (folder / ANNOTATIONS).rglob("[!.]*.json")
        )
        clouds = sorted((path.with_suffix("").as_posix() for path in listed), key=natural_key)
        paths = {cloud: inside(folder / ANNOTATIONS, f"{cloud}.json") for cloud in clouds}
        contents = {cloud: read_json(path) for cloud, path in paths.items()}
        shared = {file: path for file in (META, KEY_IDS) if (path := inside(folder.parent, file)).is_file()}
        with reading(paths[clouds[0]]):
            key = str(contents[clouds[0]].get("key") or "")
        by_cvat = not re.fullmatch("([0-9a-f]{32})?", key)  # Supervisely's own keys have no hyphens
        with reading(shared.get(KEY_IDS)):
            numbers = read_json(shared[KEY_IDS]) if by_cvat and KEY_IDS in shared else {}
            order, object_numbers = dict(numbers.get("videos") or {}), dict(numbers.get("objects") or {})
            if all(isinstance(own, dict) and own.get("key") in order for own in contents.values()):
                clouds.sort(key=lambda cloud: int(order[contents[cloud]["key"]]))

        rows, tags, shapes, tracks = [], [], [], []
        for frame, cloud in enumerate(clouds):
            with reading(paths[cloud]):
                objects = {object_id(record): record for record in contents[cloud]["objects"]}
                figures = list(cuboid_figures({"figures": contents[cloud]["figures"]}))
            for source_id, figure in figures:
                with reading(f"{paths[cloud]}, figure {source_id}"):
                    if (key := object_id(figure, of_figure=True)) not in objects:
                        raise ValueError(f"its object {key} is not in 'objects'")
                    owner = objects[key]
                    shapes.append(geometry_values(figure["geometry"], "dimensions"))
                    login = human and (figure.get("labelerLogin") or owner.get("labelerLogin"))
                    tags.append(({"labeller": login} if login else {}) | given_tags(owner, figure, None))
                    tracks.append(
                        str(object_numbers.get(key, key)) if is_track(contents[cloud], owner) else None
                    )
                    label = text(owner["classTitle"], "its object's classTitle")
                    rows.append({"frame": frame, "label": label, "source_id": source_id})

        claims = [str(own.get(TRACK) or "") for own in tags]
        rows = [
            row | {"original_id": own} for row, own in zip(rows, named_tracks(tracks, claims), strict=True)
        ]
        if by_cvat:
            rows = returned_rows(rows, tags, human)
        else:
            rows = [
                stored_attributes(own, human, "supervisely") | row
                for row, own in zip(rows, tags, strict=True)
            ]
        values, axes, named = np.reshape(shapes, (-1, 9)), CVAT_AXES if by_cvat else AXES, any(claims)
        if not named:  # else we wrote it
            axes = axes._replace(y_forward=heads_along_y(values[:, 6:], axes.y_forward, folder))
        table = (
            pd.DataFrame(rows, dtype=object).assign(**axes.columns(values))
            if rows
            else pd.DataFrame({"frame": []})
        )
        return SceneFiles(
            clouds,
            [inside(folder / CLOUDS, cloud) for cloud in clouds],
            BoxField(table, np.full(len(clouds), bool(rows))),
            [*paths.values(), *shared.values()],
            {"by_cvat": by_cvat, "axes": list(axes), "named_tracks": named},
        )

    def cameras(self, folder: Path, scene: SceneFiles) -> Sequence[CameraStream]:
        return cameras_of([photos_of(folder, cloud) for cloud in scene.clouds])


def is_track(content: Json, owner: Json) -> bool:
    """CVAT gives a lone shape the key of its place in the frame, which other frames' shapes have too.

    Its tracks have a `keyframe`. Its own files, unlike Datumaro's, list the task's `labels` in each frame.
    """
    tags = given_tags(owner, {}, None)
    return tags.get(KEY_FRAME, "") != "" or not (TRACK in tags or "labels" in given_tags(content, {}, None))
