"""nuScenes, and the datasets that use its tables, such as Lyft Level 5."""

from ..registry import LabelFormat
from .reading import KeyFrames
from .writing import write_nuscenes

FORMAT = LabelFormat("nuscenes", KeyFrames, write_nuscenes, aliases=("lyft",), point_count="num_lidar_pts")
