"""CVAT's 3D formats. "Sly Point Cloud Format" is written, since only that brings tracks back."""

from .arguments import Cameras, Fps, Lidar, Results, Scenes
from .folders import SceneFolders, Source
from .registry import LabelFormat
from .supervisely.clouds import CloudProjects
from .supervisely.clouds_writing import write_cloud_projects
from .tracklets import Tracklets


class CvatProjects(CloudProjects):
    format = "cvat"
    expected = "export of CVAT: a zip file or folder with ds0/ann/*.json, or with tracklet_labels.xml"


def read_cvat(
    source: Source,
    *,
    results: Results = (),
    scenes: Scenes = None,
    fps: Fps = None,
    lidar: Lidar = True,
    camera: Cameras = True,
) -> SceneFolders:
    """CVAT's exports, in its Sly Point Cloud Format or its KITTI raw format."""
    reader = Tracklets if Tracklets.found_in(source) and not CvatProjects.found_in(source) else CvatProjects
    return reader(source, results=results, scenes=scenes, fps=fps, lidar=lidar, camera=camera)


FORMAT = LabelFormat("cvat", read_cvat, write_cloud_projects, file_suffixes=(".zip",), holds_marks=True)
