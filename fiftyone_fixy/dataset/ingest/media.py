"""The media files of a new dataset."""

import json
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import fiftyone as fo
import numpy as np
from PIL import Image

from ...scene import Scene
from ...sensors import write_pcd

_CLOUD_PLACEHOLDER = "CLOUD.pcd"


class MediaFolder:
    """A folder that one import has to itself."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._scenes = 0
        self.source_folder = path / "source"

    def write_views(
        self, scene: Scene, cloud_paths: Sequence[Path | None], report: Callable[[float], None]
    ) -> list[str]:
        """A .fo3d file for each frame. The App shows no boxes if it names a cloud that is absent."""
        # The name is the user's text: the number keeps it unique once it is made safe for a path.
        name = re.sub(r"[^\w-]+", "_", f"{self._scenes}-{scene.name[:80]}", flags=re.ASCII)
        (self._path / name).mkdir()
        self._scenes += 1

        # Filling in a template is many times quicker than building a fo.Scene for each frame.
        view = fo.Scene(camera=_overlooking(scene))
        view.add(fo.SphereGeometry("origin", radius=0.2))  # the viewer ignores the camera of an empty scene
        empty_view = json.dumps(view.as_dict())
        view.add(fo.PointCloud("lidar", _CLOUD_PLACEHOLDER, flag_for_projection=True))
        cloud_view = json.dumps(view.as_dict())

        paths = [self._path / name / f"{name}-{frame:06}.fo3d" for frame in range(len(scene.frames))]
        for frame, path in enumerate(paths):
            in_place = cloud_paths[frame] if cloud_paths else None
            if (cloud := in_place or _write_cloud(scene, frame, path.with_suffix(".pcd"))) is None:
                path.write_text(empty_view)
            else:
                path.write_text(cloud_view.replace(f'"{_CLOUD_PLACEHOLDER}"', json.dumps(str(cloud))))
            report((frame + 1) / len(paths))
        return [str(path) for path in paths]

    def take_images(self, scene: Scene) -> Scene:
        """Moves the cameras' files here, and returns the scene with their new paths."""
        folder = self._path / f"{self._scenes}-images"
        folder.mkdir(exist_ok=True)
        cameras = (
            replace(
                camera, image_path=[path and str(shutil.move(path, folder)) for path in camera.image_path]
            )
            for camera in scene.cameras
        )
        return replace(scene, cameras=tuple(cameras))

    def blank_image(self, size_px: tuple[int, int]) -> str:
        path = self._path / f"no-image-{size_px[0]}x{size_px[1]}.png"
        if not path.exists():
            Image.new("RGB", size_px, "dimgray").save(path)
        return str(path)


def _overlooking(scene: Scene) -> fo.PerspectiveCamera:
    """The viewer frames points but not boxes, so without a cloud it would open on nothing."""
    centres = scene.boxes.shape[:, :3] if len(scene.boxes) else np.zeros((1, 3))
    middle = np.median(centres, axis=0)
    reach_m = max(np.quantile(np.linalg.norm(centres - middle, axis=1), 0.8), 15.0)
    position = middle + reach_m * np.array([-1.6, 0, 1.4])
    return fo.PerspectiveCamera(position=position.tolist(), look_at=middle.tolist(), up="Z")


def _write_cloud(scene: Scene, frame: int, path: Path) -> Path | None:
    """The file's name, relative so that the folder can move; None if the frame has no points."""
    points = scene.load_points(frame) if scene.load_points else None
    if points is None or not len(points):
        return None
    write_pcd(path, points)
    return Path(path.name)
