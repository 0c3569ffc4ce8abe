"""Exact counts of the points in boxes, for a guideline that sets a least number."""

import numpy as np

from ...checks.label_gap import skipped_boxes
from ...checks.lidar import COUNTED, COUNTED_IN_GAP
from ...geometry import NDArrayFloat, NDArrayInt
from ...scene import TrackedScene
from ...sensors import count_points
from ...sensors.objects import Candidates


class PointTally:
    """Filled by `measure_clouds`, which then reads every labelled frame's cloud."""

    def __init__(self, scene: TrackedScene, least: int) -> None:
        self._boxes, self._least, self._before = len(scene), least, skipped_boxes(scene)[0]
        self.counts = np.full(len(scene) + len(self._before), np.nan)  # rows, then those of `skipped_boxes`
        self.clouds = 0

    def add(self, points: NDArrayFloat, rows: NDArrayInt, boxes: NDArrayFloat) -> None:
        self.counts[rows] = count_points(points, boxes)
        self.clouds += 1

    def large_enough(self, points: NDArrayFloat, candidates: Candidates) -> Candidates:
        """Less the clusters that the guideline would not have labelled in any class."""
        kept = count_points(points, candidates.shape) >= self._least
        return Candidates._make(column[kept] for column in candidates)

    def columns(self) -> dict[str, NDArrayFloat]:
        in_gaps = np.full(self._boxes, np.nan)
        np.fmax.at(in_gaps, self._before, self.counts[self._boxes :])
        return {COUNTED: self.counts[: self._boxes], COUNTED_IN_GAP: in_gaps}
