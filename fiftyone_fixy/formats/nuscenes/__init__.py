"""nuScenes, and the datasets that use its tables, such as Lyft Level 5."""

from ..registry import Format
from .reading import KeyFrames
from .writing import write_nuscenes

FORMAT = Format("nuscenes", KeyFrames, write_nuscenes, aliases=("lyft",))
