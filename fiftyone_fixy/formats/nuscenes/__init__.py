"""nuScenes, and the datasets that use its tables, such as Lyft Level 5."""

from ..registry import Format
from .reading import KeyFrames

FORMAT = Format("nuscenes", KeyFrames, aliases=("lyft",))
