"""What the lidar says about a box: do its rays stop there, pass through, or never arrive?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from ..geometry import NDArrayBool, NDArrayFloat
from ..loa import Groups, LogScore, PriorCurve, TrackFeature

# Columns that a scene with clouds has. Rows are NaN for boxes in frames that were not read.
RAYS = "lidar_rays"  # (n, 2) how many end in the box, and how many cross its core and go on
RAYS_IN_GAP = "lidar_rays_in_gap"  # the same for the mean frame that a track skips after this label
FULLEST_IN_GAP = "lidar_fullest_in_gap"  # (n,) which of those frames has most, if any has one
POINTS = "lidar_points"  # (n, 2) how many a label has, and how many of those stand free of anything larger
COUNTED = "lidar_count"  # (n,) all the points in a box; only under a guideline with min_points
COUNTED_IN_GAP = "lidar_count_in_gap"  # the most in any frame that a track skips after this label
SIGHTED = "sighted"  # (n,) the chance that a witness gives its own sighting on this box; 0 if it found none

ON_NOTHING = PriorCurve((0.02, 6), (0.15, 3.5), (0.3, 0), (0.6, -4))
"""The log odds that a label holds no object, by the share of rays that stop in it."""

_FEWEST_RAYS = 4  # where fewer arrive, a box is hidden
_NEUTRAL = 0.3  # a share of rays stopped that speaks neither way
_SURE_WITHIN_M = 60.0  # further out, a label that is a little high or low lets every beam pass
_AMPLE_RAYS = 40  # a frame with more is no surer
_FEWEST_POINTS = 3  # over a whole track; fewer are strays
_EXPOSED_POINTS = 20  # that a track would get if it were seen as well as the usual one
# Of a track's points; with less it is part of a wall or a hedge. If they never look like an object, and else:
_FREE_SHARES = 0.6, 0.1
_POOL_TRACKS = 10  # what all classes together are worth to each
# For never being hit, and for being part of something larger: the share of stray labels that are so, and the
# least share of real ones. A team's own share counts as far as it exceeds what strays could make up.
_OF_STRAYS, _OF_REAL, _STRAYS_AT_MOST = np.array([0.4, 0.25]), np.array([0.01, 0.015]), 0.08


def measured(tracks: Groups, column: str) -> NDArrayFloat:
    """(boxes, 2), all NaN in a scene without clouds."""
    known = column in tracks.boxes.scene.columns
    return tracks.boxes[column] if known else np.full((len(tracks.group), 2), np.nan)


def solidity(tracks: Groups, rays: NDArrayFloat | None = None) -> NDArrayFloat:
    """The share of arriving rays that stop in each track's boxes. NaN where too few arrive: it is hidden."""
    rays = measured(tracks, RAYS) if rays is None else rays
    if np.isnan(rays).all():
        return tracks.first(rays[:, 0])
    stopped, through = np.nan_to_num(rays).T
    weight = _AMPLE_RAYS / np.maximum(stopped + through, _AMPLE_RAYS)
    weight *= _nearness(tracks)
    stopping, arriving = (
        tracks.sum(weight * n) * _followed(tracks, rays) for n in (stopped, stopped + through)
    )
    share = (stopping + _NEUTRAL * _FEWEST_RAYS) / (arriving + _FEWEST_RAYS)
    return np.where(arriving >= _FEWEST_RAYS, share, np.nan)


def _nearness(tracks: Groups) -> NDArrayFloat:
    return (_SURE_WITHIN_M / np.fmax(tracks.boxes.range_m, _SURE_WITHIN_M)) ** 2


def _followed(tracks: Groups, rays: NDArrayFloat) -> NDArrayFloat:
    """1 for a track with a cloud every second or so, and less where a few clouds speak for a long one."""
    read = tracks.sum(~np.isnan(rays[:, 0]) * 1.0)
    return np.minimum(read / np.clip(tracks.duration_s, 1, tracks.count), 1)


def lidar_feature(
    judge: PriorCurve | LogScore, measure: Callable[[Groups], NDArrayFloat] = solidity
) -> TrackFeature:
    return TrackFeature(measure, id="lidar", name="share of lidar rays that stop in it", distribution=judge)


@dataclass(frozen=True)
class Returns:
    """How often this team labels what the lidar never hits, or what is part of something larger."""

    points_per_steradian: float
    shares: NDArrayFloat  # (classes, 2) of the tracks that could show either

    @classmethod
    def learn(cls, tracks: Sequence[Groups], class_count: int) -> Self:
        tracks = [each for each in tracks if len(each) and POINTS in each.boxes.scene.columns]
        if not tracks:
            return cls(0.0, np.zeros((class_count, 2)))
        density = np.concatenate([t.mean(measured(t, RAYS)[:, 0] / _solid_angle(t)) for t in tracks])
        usual = cls(float(np.median(density[density > 0])) if (density > 0).any() else 0.0, np.zeros(0))
        could, does = np.concatenate([usual.signs(each) for each in tracks], axis=1)
        classes, totals = np.concatenate([each.class_index for each in tracks]), np.zeros((2, class_count, 2))
        for total, sign in zip(totals, (could, does), strict=True):
            np.add.at(total, classes, sign)
        pool = does.sum(axis=0) / could.sum(axis=0).clip(1)
        return cls(usual.points_per_steradian, (totals[1] + _POOL_TRACKS * pool) / (totals[0] + _POOL_TRACKS))

    def signs(self, tracks: Groups) -> NDArrayBool:
        """(2, tracks, 2) whether each could show, and does show: no points, and none that stand free."""
        hits, (points, free) = measured(tracks, RAYS)[:, 0], measured(tracks, POINTS).T
        exposure = np.where(np.isnan(hits), 0, _solid_angle(tracks) * _nearness(tracks) ** 2)
        due = self.points_per_steradian * tracks.sum(exposure)
        sighted = tracks.boxes.scene.columns.get(SIGHTED)
        unlike = (
            np.zeros(len(tracks), bool) if sighted is None else tracks.max(sighted[tracks.boxes.rows]) == 0
        )
        hits, points, free = (tracks.sum(np.nan_to_num(count)) for count in (hits, points, free))
        could = np.column_stack([due >= _EXPOSED_POINTS, points >= _EXPOSED_POINTS])
        could &= _followed(tracks, measured(tracks, RAYS))[:, None] > 0.5
        return np.array(
            [
                could,
                could
                & np.column_stack([hits < _FEWEST_POINTS, free < np.where(unlike, *_FREE_SHARES) * points]),
            ]
        )

    def log_odds(self, tracks: Groups) -> NDArrayFloat:
        """(tracks, 2) for a stray label, by each sign; 0 without it."""
        of_real = np.maximum(self.shares[tracks.class_index] - _STRAYS_AT_MOST, _OF_REAL)
        return self.signs(tracks)[1] * np.log(_OF_STRAYS / of_real).clip(1e-3)


def _solid_angle(tracks: Groups) -> NDArrayFloat:
    """About what each box fills of the sensor's view. Nearer than 15 m, thinning makes up for its growth."""
    boxes = tracks.boxes
    return (
        np.sqrt(boxes.length * boxes.width)
        * boxes.height
        / np.nan_to_num(boxes.range_m, nan=30).clip(15) ** 2
    )
