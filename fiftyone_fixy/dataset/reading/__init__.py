"""From any FiftyOne dataset or view to scenes: plan once, then read one scene at a time.

Planning needs FiftyOne. What is offered here needs only pymongo, so a worker stays light.
"""

from .documents import fetch_frames
from .layout import Contents, Layout
from .plan import Plan, ScenePlan
from .scenes import read_scene
from .shapes import read_shapes
from .stored import StoredScene
