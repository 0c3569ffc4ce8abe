"""What a camera's 2D detections say of tracks, from the columns that the camera witness fills."""

import numpy as np
from scipy.special import logsumexp

from ..geometry import NDArrayFloat, NDArrayInt
from ..loa import Groups, LogScore, TrackFeature

SEEN = "camera_seen"
"""(n, 3): 1 or 0, the chance of a 1 on a real object, and on an empty place. NaN where no camera can tell."""
CALLED = "camera_called"
"""(n, classes): the log chance that an object of each class is called what the camera calls this one."""

# A detector errs alike along a track, so each track is seen at some share of the usual rate. Rows: that
# share, how many real objects have it, and how many empty places, which may lie in line with something real.
_RATES = np.array([[1.0, 0.5, 0.15, 0.0], [0.87, 0.09, 0.03, 0.01], [0.01, 0.01, 0.03, 0.95]])
_MOST_OPINIONS = 6.0  # what all the frames of a track are worth
_SUREST_CLASS = 4.0  # log odds


def share_seen(tracks: Groups) -> NDArrayFloat:
    """Of the frames in which a camera could tell. NaN if there are none."""
    return tracks.mean(_sightings(tracks)[0])


def existence_log_odds(tracks: Groups) -> NDArrayFloat:
    """For a real object, against an empty place. NaN where no camera can tell."""
    if SEEN not in tracks.boxes.scene.columns:
        return np.full(len(tracks), np.nan)
    seen, if_real, if_empty = _sightings(tracks)[:, :, None]
    chance = if_empty + _RATES[0] * (if_real - if_empty)
    total = tracks.sum(np.nan_to_num(np.log(np.where(seen == 1, chance, 1 - chance))))
    frames = tracks.sum(~np.isnan(seen))
    total /= 1 + (frames - 1) / _MOST_OPINIONS
    real, empty = (logsumexp(total, axis=1, b=shares) for shares in _RATES[1:])
    return np.where(frames[:, 0] > 0, real - empty, np.nan)


def camera_feature(least: float, most: float, sign: int = 1, source: str | None = None) -> TrackFeature:
    """The log odds for a real object within these limits, or with a sign of -1 those for an empty place.

    The camera errs on much the same objects as a lidar detector, and not all that exists is to be labelled.
    """
    name = "share of its pictures in which the camera sees it"
    judge = LogScore(lambda tracks: sign * existence_log_odds(tracks).clip(least, most))
    return TrackFeature(share_seen, id="camera", name=name, distribution=judge, source=source)


def class_log_likelihood(parts: Groups, class_count: int) -> NDArrayFloat:
    """(parts, classes), at most 0. All 0 for what no camera saw."""
    if CALLED not in parts.boxes.scene.columns:
        return np.zeros((len(parts), class_count))
    called = parts.boxes[CALLED]
    mean = parts.sum(np.nan_to_num(called)) / (parts.sum(~np.isnan(called[:, :1])) + 1)
    return np.maximum(mean - mean.max(axis=1, keepdims=True), -_SUREST_CLASS)


def share_called(parts: Groups, better: NDArrayInt, given: NDArrayInt) -> NDArrayFloat:
    """Of each part's sightings, those whose name suits its `better` class more than its `given` one."""
    if CALLED not in parts.boxes.scene.columns:
        return np.full(len(parts), np.nan)
    called, each = parts.boxes[CALLED], np.arange(len(parts.group))
    return parts.mean(np.heaviside(called[each, better[parts.group]] - called[each, given[parts.group]], 0))


def _sightings(tracks: Groups) -> NDArrayFloat:
    known = SEEN in tracks.boxes.scene.columns
    return tracks.boxes[SEEN].T if known else np.full((3, len(tracks.group)), np.nan)
