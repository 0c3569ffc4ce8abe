"""Objects that only a witness such as the lidar found: with no label at all, or beyond the end of a track.

One witness cannot tell a car from a hedge of its shape, nor from a car that the team leaves out on purpose.
So shape alone can only lower a score from `_ALONE`, and it takes motion or a camera to raise one.
"""

import numpy as np
from scipy.special import expit, logit

from ..geometry import WIDTH, YAW, NDArrayFloat, NDArrayInt, ground_position
from ..loa import Groups, LogScore, Observations, PriorCurve, Rule
from ..phrases import counted
from ..scene import NONE, TrackedScene
from ..tracking.ego import DRIFT_MPS
from .area import REMOTENESS
from .camera import camera_feature
from .chains import over_time
from .check import Check, Stage, fact
from .drafts import Draft, frames_phrase, range_phrase
from .ignored import additions
from .key_frames import in_picture
from .lidar import POINTS, measured
from .registry import register
from .sighted_objects import Objectness, bare_chains, searched_so_far
from .surroundings import share_inside_labels
from .unlabelled import object_of, with_objects

_ALONE = float(logit(0.79))
# Few that are due go bare. And a real object is worth a look even where its like is seldom labelled.
_BY_OBJECTNESS = PriorCurve((-12, -14), (-3.5, -4), (-1, -2.8), (1, -1.3), (2.5, -0.4), (4, -0.1), (8, 0))
_PLAIN = 0.5  # of a chain's best chance: fainter sightings at its ends get no box
_WOBBLE_M = 2.0  # how far the box on something that stands shifts, as other sides of it come into view
_SAME_PLACE_M = 0.5  # beyond half its width: another chain that stays so near is of the same object

_FEATURES = (
    fact(
        "objectness",
        "chance that finds like it are labelled",
        "",
        LogScore(lambda chains: _BY_OBJECTNESS.curve.at(logit(chains["objectness"]))),
    ),
    # Teams label much that they infer, but an auditor confirms only what the points show.
    fact("sightings", "found in", "clouds", PriorCurve((1, -1.5), (2, -0.7), (4, 0))),
    fact("points", "most points on it", "", PriorCurve((5, -2), (20, -0.6), (60, 0))),
    fact("inside", "share inside another label", "", PriorCurve((0.05, 0), (0.3, -3), (0.6, -11))),
    # A detector that knows the class misses few objects that are plain to see.
    fact(
        "undetected", "share of its frames in which a detector misses it", "", PriorCurve((0, 0), (1, -1.5))
    ),
)


def _travelled_m(chains: Groups) -> NDArrayFloat:
    """Along its heading, beyond what a change of view and estimated poses account for."""
    boxes, scene = chains.boxes, chains.boxes.scene
    step = np.diff(boxes.world_position, prepend=0) * np.exp(-1j * scene.world[boxes.rows, YAW])
    # A step after an absence, or one leap, may be a link to another object.
    step[np.diff(searched_so_far(scene)[boxes.frame], prepend=0) != 1] = step[chains.starts] = 0
    ahead_m = np.abs(chains.sum(step.real)) - chains.max(np.abs(step))
    drift_m = DRIFT_MPS * chains.duration_s * (not scene.scene.grounded)
    return (ahead_m - drift_m - _WOBBLE_M).clip(0)


@register
class UnlabelledPoints(Check):
    name, kind = "unlabelled_points", "missing_track"
    stage = Stage.MISSING + 4
    discounted_by_share = True
    rule = Rule(
        [
            *_FEATURES,
            fact("travelled", "travels", "m", PriorCurve((0, 0), (6, 2))),
            REMOTENESS,
            camera_feature(-3, 2),
        ],
        bias=_ALONE,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        chains = self._measured(scene)
        return chains.knowing(
            suspect=chains["suspect"] & (chains["anchor"] == NONE),
            travelled=over_time(chains, _travelled_m(chains)),
        )

    def _measured(self, scene: TrackedScene) -> Groups:
        chains = bare_chains(scene)
        rows, every = chains.boxes.rows, np.ones(len(chains), bool)
        ignored = np.bincount(scene.chain[scene.sensed], scene.scene.boxes.ignored[scene.sensed], len(scene))
        missed = scene.watched[rows] & self.norms.calibration.detected[scene.class_index[rows]]
        return chains.knowing(
            # A chain that spends most of its time in ignored regions is the rim of something ignored.
            suspect=ignored[chains.first(scene.chain[rows])] <= chains.count,
            objectness=expit(chains.first(chains.boxes[Objectness.name])),
            sightings=chains.count,
            points=chains.max(measured(chains, POINTS)[:, 0]),
            inside=chains.mean(share_inside_labels(chains, every)),
            undetected=chains.mean(1.0 * missed) if scene.predicted.any() else np.full(len(chains), np.nan),
        )

    def prepare(self, chains: Groups, reported: NDArrayInt) -> Groups:
        return with_objects(chains, reported, self.norms, _plain_sightings)

    def draft(self, chain: Groups) -> Draft:
        scene, anchor, rows = chain.boxes.scene, int(chain["anchor"]), _plain_sightings(chain.boxes)
        estimate, labels = self.norms.estimate(scene), rows[:0] if anchor == NONE else np.array([anchor])
        first, last = scene.frame[np.union1d(rows, labels)[[0, -1]]]
        frame = np.setdiff1d(first + np.flatnonzero(scene.labelled[first : last + 1]), scene.frame[labels])
        shape = object_of(chain)[1].boxes(frame) if anchor == NONE else estimate.boxes(anchor, frame)

        label = scene.class_name(rows[0] if anchor == NONE else anchor)
        seen = np.searchsorted(frame, scene.frame[rows])
        points = measured(chain, POINTS)[np.isin(chain.boxes.rows, rows), 0]
        clarity = np.full(len(frame), -np.inf)
        clarity[seen] = 2 * scene.rank[rows] + np.log1p(np.nan_to_num(points)) / 2
        clarity[seen] += in_picture(scene, frame[seen], shape[seen])
        sign = f"the {Observations(scene, rows[0]).source} sees"
        where = f"{frames_phrase(scene.frame[rows])}{range_phrase(scene, shape)}"
        if anchor == NONE:
            reason = f"No label on a {label} that {sign} in {counted(len(rows), 'cloud')} of {where}."
        else:
            change = f"{'ends' if rows[0] > anchor else 'starts'} at frame {scene.frame[anchor]}"
            reason = f"This {label}'s track {change}, but {sign} it in {where}."
        edits = (additions(scene, frame, shape, label, rows, anchor),)
        explains = np.union1d(chain.boxes.rows, _at_the_same_place(scene, rows))
        return Draft(reason, label, rows, frame, shape, clarity, explains, edits)


@register
class PointsBeyondEnd(UnlabelledPoints):
    name, kind = "points_beyond_end", "missing_label"
    stage = Stage.MISSING + 3
    # Labellers differ by a moment on when an object comes into view.
    rule = Rule(
        [
            *_FEATURES,
            fact("beyond_s", "found beyond its labels for", "s", PriorCurve((1, -2.5), (4, 0))),
            camera_feature(-1, 0),
        ],
        bias=_ALONE,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        chains = self._measured(scene)
        anchor = chains["anchor"]
        return chains.knowing(
            suspect=chains["suspect"] & (anchor != NONE) & ~scene.scene.boxes.ignored[anchor],
            beyond_s=chains.max(np.abs(chains.boxes.time_s - scene.time_s[anchor][chains.group])),
        )

    def prepare(self, chains: Groups, reported: NDArrayInt) -> Groups:
        self.norms.estimate(chains.boxes.scene).fit_ahead(chains["anchor"][reported])
        return chains


def _plain_sightings(chain: Observations) -> NDArrayInt:
    """One in each frame, less the faint ones at either end."""
    plain = np.flatnonzero(chain.confidence >= _PLAIN * chain.confidence.max())
    rows = chain.rows[plain[0] : plain[-1] + 1]
    return rows[np.unique(chain.scene.frame[rows], return_index=True)[1]]


def _at_the_same_place(scene: TrackedScene, rows: NDArrayInt) -> NDArrayInt:
    """The sightings, at any time, of the place where this object stands. None if it moves."""
    place = ground_position(scene.world[rows])
    middle = np.median(place.real) + 1j * np.median(place.imag)
    if not scene.scene.sequential or np.median(np.abs(place - middle)) > _WOBBLE_M:
        return rows
    others = bare_chains(scene).boxes
    return others.rows[
        np.abs(others.world_position - middle) < scene.shape[rows[0], WIDTH] / 2 + _SAME_PLACE_M
    ]
