"""From any FiftyOne dataset or view to scenes: plan once, then read one scene at a time.

Planning needs FiftyOne and loads on first use. Reading needs only pymongo, so a worker stays light.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .documents import fetch_frames
from .layout import TIME_UNITS, Contents, Layout
from .plan import Plan, ScenePlan
from .poses import pose_matrix
from .scenes import read_scene
from .shapes import read_shapes
from .stored import StoredScene

if TYPE_CHECKING:
    from .guess import field_choices, guess_layout
    from .planning import plan_one_scene, plan_scenes

_NEED_FIFTYONE = {
    "field_choices": "guess",
    "guess_layout": "guess",
    "plan_one_scene": "planning",
    "plan_scenes": "planning",
}

__all__ = [
    "TIME_UNITS",
    "Contents",
    "Layout",
    "Plan",
    "ScenePlan",
    "StoredScene",
    "fetch_frames",
    "field_choices",
    "guess_layout",
    "plan_one_scene",
    "plan_scenes",
    "pose_matrix",
    "read_scene",
    "read_shapes",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _NEED_FIFTYONE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_NEED_FIFTYONE[name]}", __name__), name)
