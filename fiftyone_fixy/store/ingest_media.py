"""The media files of a new dataset."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import fiftyone as fo
import numpy as np
from PIL import Image
from pypcd4 import Encoding, PointCloud

from ..scene import Scene

_CLOUD_PLACEHOLDER = "CLOUD.pcd"


class MediaFolder:
    """A folder that one import has to itself."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._scenes = 0
        # Filling in a template is many times quicker than building a fo.Scene for each frame.
        view = fo.Scene(camera=fo.PerspectiveCamera(up="Z"))
        self._empty_view = json.dumps(view.as_dict())
        view.add(fo.PointCloud("lidar", _CLOUD_PLACEHOLDER, flag_for_projection=True))
        self._cloud_view = json.dumps(view.as_dict())

    def write_clouds(self, scene: Scene) -> list[str]:
        """A .fo3d file for each frame. Without points it is empty, so that the App still shows the boxes."""
        # The name is the user's text: the number keeps it unique once it is made safe for a path.
        name = f"{self._scenes}-" + re.sub(r"[^\w-]+", "_", scene.name, flags=re.ASCII)[:80]
        folder = self._path / name
        folder.mkdir()
        self._scenes += 1
        paths = []
        for frame in range(len(scene.frames)):
            stem, view = f"{name}-{frame:06}", self._empty_view
            points = scene.load_points(frame) if scene.load_points else None
            if points is not None and len(points):
                build = PointCloud.from_xyzi_points if points.shape[1] == 4 else PointCloud.from_xyz_points
                build(points.astype(np.float32)).save(folder / f"{stem}.pcd", Encoding.BINARY)
                view = self._cloud_view.replace(_CLOUD_PLACEHOLDER, f"{stem}.pcd")
            path = folder / f"{stem}.fo3d"
            path.write_text(view)
            paths.append(str(path))
        return paths

    def find_images(self, paths: Sequence[Path], size_px: tuple[int, int]) -> list[str]:
        """The images where they are, and a blank one in place of each that is absent."""
        blank = self._path / f"no-image-{size_px[0]}x{size_px[1]}.png"
        found = [path.resolve() if path.is_file() else blank for path in paths]
        if blank in found and not blank.exists():
            Image.new("RGB", size_px, "dimgray").save(blank)
        return [str(path) for path in found]
