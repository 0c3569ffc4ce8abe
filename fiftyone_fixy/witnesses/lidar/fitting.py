"""The box that a track's points call for: one size for all its frames, and a place and heading in each.

Points bound each side from within, and open air bounds it from without. A hidden side has no outer bound.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, softmax

from ...checks import Norms
from ...geometry import SIZE, YAW, NDArrayFloat, NDArrayInt, ground_position
from ...loa import Groups
from ...scene import TrackedScene
from ...sensors.outlines import PROBES_M

PRIOR_MARGIN_M = np.array([0.1, 0.06, 0.1])  # from the points to a label's end, side and top
MARGIN_LIMITS_M = (-0.05, 0.35)  # beyond these, a habit is a mistake
PRIOR_TRACKS = 3.0
SIDE_SIGMA_M = np.array([0.1, 0.06, 0.06])  # how far sound labels stray from the margin; ends are rounded
UNSEEN_SHARE = np.array([0.3, 0.25])  # of an object, which beams may skim over on its far side
BEAM_GAP = 0.012  # metres a metre: the top may lie this far above the highest beam that hit
AMPLE_POINTS = 30.0
SIZES_TRIED = np.exp(np.linspace(-1.2, 1.2, 121))  # times the label's
LABEL_SPREAD = 0.04
MERGED, MERGED_M = 1.3, 0.25  # points that outgrow both the label and its class so far are of two objects
FEW_STRAYS = 1.5  # so many points may be anything's, which limits how sure a few can be of a shift
STANDING_M = 0.2  # within this, a label stands on the ground, and points reach its top
LEVEL_GROUND_M = 50.0  # further out, ground that was not seen may lie at any height


class Views(NamedTuple):
    """Labels with an outline, track by track. Sides are (m, 2, 3): back and front, along, across and up."""

    tracks: Groups
    outlines: np.ndarray  # (m,) OUTLINE
    sensor: NDArrayFloat  # (m, 2) its place along and across each
    half: NDArrayFloat  # (m, 1, 3) the label's sides

    @classmethod
    def of(cls, scene: TrackedScene, outlines: np.ndarray, origin: NDArrayFloat, norms: Norms) -> "Views":
        """From an outline for each box of the scene, and the sensor's (f, 3) places."""
        # Points that are all part of a wall or a hedge say nothing of a box.
        known = ~np.isnan(outlines["turn"]) & (outlines["standing_free"] > 0.1 * outlines["points"])
        largest = np.maximum(scene.shape[:, SIZE], np.exp(norms.classes.log_size[scene.class_index]))[:, :2]
        seen = np.sort(outlines["solid"].sum(axis=1))
        known = np.flatnonzero(known & (seen < MERGED * np.sort(largest) + MERGED_M).all(axis=1))
        tracks = Groups.of(scene, known, scene.track[known])
        rows = tracks.boxes.rows
        shape, outlines = scene.shape[rows], outlines[rows]
        sensor = ground_position(origin[scene.frame[rows]]) - ground_position(shape)
        sensor = sensor * np.exp(-1j * (shape[:, YAW] + outlines["axes"]))
        return cls(tracks, outlines, np.column_stack([sensor.real, sensor.imag]), shape[:, None, SIZE] / 2)

    @property
    def facing(self) -> NDArrayFloat:
        """(m, 2, 2) how squarely each side faces the sensor, from -1 to 1."""
        return (self.sensor / np.hypot(*self.sensor.T)[:, None].clip(1e-6))[:, None] * [[-1], [1]]


def learn_margins(views: Sequence[Views]) -> NDArrayFloat:
    """(3,) how far outside the points this team draws an end, a side and a top."""
    gaps: list = [np.zeros((3, 0))]
    for tracks, outlines, _, half in (view for view in views if len(view.tracks)):
        ample = (outlines["points"] >= AMPLE_POINTS) & tracks.boxes.scene.usable[tracks.boxes.rows]
        plain = ample[:, None, None] & (outlines["free"] - outlines["solid"] < 2 * PROBES_M[0])
        sides = np.where(plain, half[..., :2] - outlines["solid"], np.nan)
        top = np.where(ample, 2 * half[:, 0, 2] + outlines["floor"] - outlines["top"], np.nan)
        gaps.append([_quantile(tracks, gap, 0.4) for gap in (*np.fmin(*sides.swapaxes(0, 1)).T, top)])
    known = [gap[~np.isnan(gap)] for gap in np.hstack(gaps)]
    usual = [np.median(gap) * len(gap) if len(gap) else 0.0 for gap in known]
    count = np.array([len(gap) for gap in known])
    return ((usual + PRIOR_TRACKS * PRIOR_MARGIN_M) / (count + PRIOR_TRACKS)).clip(*MARGIN_LIMITS_M)


def fit_boxes(views: Views, margin_m: NDArrayFloat, norms: Norms) -> tuple[NDArrayFloat, ...]:
    """(m, 7) each: the boxes, the error of one, and the error that a track's boxes share."""
    tracks, outlines = views.tracks, views.outlines
    label = tracks.boxes.shape
    inner, outer, sigma_m = _bounds(views, margin_m)
    size, size_sigma = _sizes(views, inner, outer, sigma_m, norms)
    size, size_sigma = size[tracks.group], size_sigma[tracks.group]

    first = np.maximum(inner[:, 1] - size / 2, size / 2 - outer[:, 0])
    last = np.minimum(outer[:, 1] - size / 2, size / 2 - inner[:, 0])
    room = (last - first).clip(0)
    inset = np.minimum((last - first) / 2, 0.1)
    centre = np.minimum(np.maximum(0, first + inset), last - inset)
    beyond = np.maximum(first, -last).clip(0)
    # A label outside its bounds is surely wrong, however wide they are.
    doubt = np.where(beyond > 0, np.minimum(room / 3, 0.1), room / 3)
    centre[:, 2] = size[:, 2] / 2 - inner[:, 0, 2]
    # What is off the ground and has points up to its top rides on something, or hangs.
    rides = (outlines["floor"] > STANDING_M) & ~(inner[:, 1, 2] < views.half[:, 0, 2] - STANDING_M)
    rides |= (outlines["floor"] > STANDING_M) & np.isnan(outlines["top"])
    doubt[:, 2] = rides * outlines["floor"]
    unsure = np.sqrt(FEW_STRAYS / outlines["points"])[:, None]
    doubt = np.hypot(doubt, unsure * centre)
    size_sigma = np.hypot(size_sigma, unsure * (size - 2 * views.half[:, 0]))

    shift = (centre[:, 0] + 1j * centre[:, 1]) * np.exp(1j * (label[:, YAW] + outlines["axes"]))
    moved = label[:, :3] + np.column_stack([shift.real, shift.imag, centre[:, 2]])
    shape = np.column_stack([moved, size, label[:, YAW] + outlines["turn"]])
    turn_sigma = 0.015 + 0.2 * np.sqrt(-2 * np.log(outlines["turn_support"].clip(1e-6, 1)))
    turn_sigma[(outlines["turn_support"] < 0.4) | (size[:, 0] < 1.5 * size[:, 1]) & (size[:, 0] < 2)] = np.inf
    turn_sigma *= np.interp(size[:, 0], (1.5, 3), (2.5, 1))
    place_sigma = np.hypot(sigma_m, doubt)
    sigma = np.column_stack([place_sigma, 0.05 * size, turn_sigma])
    lasting = np.column_stack([0.8 * place_sigma, size_sigma, 0.6 * turn_sigma + 0.01])
    return shape, sigma, lasting


def _bounds(views: Views, margin_m: NDArrayFloat) -> tuple[NDArrayFloat, NDArrayFloat, NDArrayFloat]:
    """The (m, 2, 3) least and greatest distance of each side from the centre, and their (m, 3) error."""
    outlines, half = views.outlines, views.half
    range_m, sparse = np.hypot(*views.sensor.T), AMPLE_POINTS / outlines["points"]
    unseen = 2 * half[..., :2] * (UNSEEN_SHARE * (-views.facing).clip(0) ** 2 + 0.03 * sparse[:, None, None])
    ground = half[:, 0, 2] + outlines["floor"]
    top = outlines["top"] + margin_m[2] - ground
    highest = top + BEAM_GAP * range_m + 0.1 * sparse
    inner = np.dstack(
        [outlines["solid"] + margin_m[:2], np.column_stack([ground, np.nan_to_num(top, nan=-np.inf)])]
    )
    outer = outlines["free"] - PROBES_M[0] + margin_m[:2] + unseen
    outer = np.dstack([outer, np.column_stack([ground, np.nan_to_num(highest, nan=np.inf)])])
    sigma_m = SIDE_SIGMA_M * np.sqrt(1 + sparse)[:, None] * np.sqrt(half[:, 0, :1].clip(1, 4) / 2)
    # Points that run on into something else say little of where this object ends.
    sigma_m *= np.interp(outlines["standing_free"] / outlines["points"], (0.2, 0.7), (3, 1))[:, None]
    # Limbs, bags and handlebars stick out of a small object, and each labeller draws it differently.
    sigma_m[:, :2] = np.maximum(sigma_m[:, :2], np.interp(half[:, 0, :1], (0.6, 1.2), (0.13, 0)))
    sigma_m[:, 2] = SIDE_SIGMA_M[2] + 0.45 * np.exp(-outlines["ground_seen"] / 0.2) * (
        range_m / LEVEL_GROUND_M
    ).clip(1)
    return inner, outer, sigma_m


def _sizes(
    views: Views, inner: NDArrayFloat, outer: NDArrayFloat, sigma_m: NDArrayFloat, norms: Norms
) -> tuple[NDArrayFloat, NDArrayFloat]:
    """Each track's (t, 3) size, and how far the points alone leave it in doubt."""
    tracks = views.tracks
    least = np.column_stack([_quantile(tracks, side, 0.75) for side in inner.sum(axis=1).T])
    most = np.column_stack([_quantile(tracks, side, 0.3) for side in outer.sum(axis=1).T]).clip(least)
    soft = 1.4 * np.column_stack([_quantile(tracks, side, 0.25) for side in sigma_m.T])
    drawn = np.column_stack([tracks.median(side) for side in 2 * views.half[:, 0].T])
    tried = drawn[..., None] * SIZES_TRIED
    allowed = sum(
        log_expit(1.7 * gap / soft[..., None]) for gap in (tried - least[..., None], most[..., None] - tried)
    )

    # The label's own size is believed as far as the sides that show are where it says.
    astray = np.maximum(inner - views.half, views.half - outer).max(axis=1).clip(0) / sigma_m
    believed = 4 - np.column_stack([_quantile(tracks, side, 0.5) for side in astray.T]) ** 2 / 2
    classes = tracks.first(tracks.boxes.scene.class_index[tracks.boxes.rows])
    usual, spread = norms.classes.log_size[classes, :, None], norms.classes.size_scale[classes, :, None]
    of_class = -2.5 * np.log1p(((np.log(tried) - usual) / spread) ** 2 / 4) - np.log(spread)
    of_label = -((np.log(SIZES_TRIED) / LABEL_SPREAD) ** 2) / 2 - np.log(LABEL_SPREAD) + believed[..., None]
    size = (softmax(allowed + np.logaddexp(of_class, of_label), axis=-1) * tried).sum(axis=-1)

    doubt = np.hypot(soft, (most - least) / 3)
    beyond = np.maximum(least - drawn, drawn - most)
    return size, np.where(
        beyond > 0, np.minimum(doubt, soft * (np.abs(size - drawn) / beyond.clip(1e-3)).clip(1)), doubt
    )


def _quantile(tracks: Groups, values: NDArrayFloat, share: float) -> NDArrayFloat:
    """Of each track's values that are not NaN."""
    known: NDArrayInt = tracks.sum(~np.isnan(values) * 1)
    order = np.lexsort((values, tracks.group))
    return values[order[tracks.starts + np.rint(share * (known - 1).clip(0)).astype(int)]]
