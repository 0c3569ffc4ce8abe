"""Model assertions: plain functions that flag a model's mistakes without labels."""

from .agreement import sensor_agreement
from .builtin import appear, flicker, multibox
from .checker import Checker, Report
from .consistent import consistency
from .frames import Camera, Frame, Outputs, Window
from .hits import Add, Assertion, Change, Drop, Hit, assertion

__all__ = [
    "Add",
    "Assertion",
    "Camera",
    "Change",
    "Checker",
    "Drop",
    "Frame",
    "Hit",
    "Outputs",
    "Report",
    "Window",
    "appear",
    "assertion",
    "consistency",
    "flicker",
    "multibox",
    "sensor_agreement",
]
