"""Bundles within a frame, and tracks across time."""

from .associate import associate
from .bundlers import BoxBatch, Bundler, OverlapBundler, compute_iou
from .calibrating import calibrate
from .calibration import Calibration
