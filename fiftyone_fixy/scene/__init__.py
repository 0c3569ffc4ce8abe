"""What goes into the engine (a scene of boxes) and what comes out (findings)."""

from .cameras import CameraStream, ImageDetections
from .findings import BoxRef, Evidence, Finding, FixBasis, Proposal, SceneResult
from .observations import NO_IDENTITY, Boxes, Frames, PointLoader, Scene, Source
from .tracked import NONE, TrackedScene, once_per_scene
