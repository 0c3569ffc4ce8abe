"""Objects that only a witness such as the lidar found: with no label at all, or beyond the end of a track.

One witness cannot tell a car from a hedge of its shape, nor from a car that the team leaves out on purpose.
So shape alone can only lower a score from `_ALONE`, and it takes motion or a camera to raise one.
"""

import numpy as np
from scipy.special import logit

from ..geometry import SIZE, NDArrayFloat, NDArrayInt, ground_position, nearby_pairs
from ..loa import Groups, Observations, PriorCurve, Rule
from ..phrases import counted
from ..scene import NONE, TrackedScene, once_per_scene
from ..tracking.ego import DRIFT_MPS
from ..tracking.joining import LONGEST_GAP_S
from .boxes.drawing import draw
from .camera import camera_feature
from .chains import over_time
from .check import Check, Stage, fact
from .drafts import Draft, frames_phrase, range_phrase
from .ignored import additions
from .key_frames import in_picture
from .label_tracks import label_tracks
from .lidar import POINTS, measured
from .registry import register
from .surroundings import share_inside_labels

_ALONE = float(logit(0.79))
_BETTER_FEW = 3  # views of one hedge all err alike, so many are no surer than the better few
_PLAIN = 0.5  # of a chain's best chance: fainter sightings at its ends get no box
_NEIGHBOURHOOD_M = 12.0
_NEIGHBOUR_CHANCE = 0.5
_WOBBLE_M = 2.0  # how far the box on something that stands shifts, as other sides of it come into view
_SAME_PLACE_M = 0.5  # beyond half its width: another chain that stays so near is of the same object
_LEADING_IN = 2  # labels that give the path its direction

_FEATURES = (
    fact(
        "best_views",
        "likeness to labelled objects, at best",
        "",
        PriorCurve((0.3, -4), (0.6, -1.6), (0.8, -0.4), (1, 0)),
    ),
    fact(
        "usual_view",
        "likeness to labelled objects, on average",
        "",
        PriorCurve((0.2, -1.5), (0.6, -0.3), (0.9, 0)),
    ),
    fact("sightings", "found in", "clouds", PriorCurve((1, -3), (2, -1.5), (3, -0.7), (5, -0.2), (10, 0))),
    fact("steadiness", "share of the clouds between that show it", "", PriorCurve((0.3, -1.5), (0.9, 0))),
    fact("points", "points on it, at most", "", PriorCurve((5, -3), (15, -1.3), (40, -0.3), (150, 0))),
    fact("inside", "share inside another label", "", PriorCurve((0.05, 0), (0.3, -3), (0.6, -11))),
    # A detector that knows the class misses few objects that are plain to see.
    fact(
        "undetected", "share of its frames in which a detector misses it", "", PriorCurve((0, 0), (1, -1.5))
    ),
)


def _frames_searched(scene: TrackedScene, rows: NDArrayInt) -> NDArrayInt:
    """Each sighting's place among the frames that its witness searched."""
    return np.cumsum(scene.scene.frames.known, axis=0)[scene.frame[rows], scene.scene.boxes.source[rows]]


@once_per_scene
def _bare_chains(scene: TrackedScene) -> Groups:
    """The sightings that no label accounts for, chain by chain. `anchor` is the label that one leads from."""
    rows = np.flatnonzero(scene.sensed)
    rows = rows[scene.usable[rows] & ~scene.columns["unlabelled_area"][rows]]
    labels, frames = np.append(label_tracks(scene).boxes.rows, NONE), len(scene.frame_time_s)
    moment = scene.track * frames + scene.frame
    slot = np.searchsorted(moment[labels[:-1]], moment[rows])
    sides = labels[[slot - 1, slot]]
    own = (sides != NONE) & (scene.track[sides] == scene.track[rows])
    apart_s = np.where(own, np.abs(scene.time_s[sides] - scene.time_s[rows]), np.inf)
    later = apart_s[0] <= apart_s[1]
    anchor = np.where(own.any(axis=0), np.where(later, *sides), NONE)
    kept = apart_s.sum(axis=0) > LONGEST_GAP_S  # a brief gap has its own check
    rows, key = rows[kept], np.where(anchor == NONE, 2 * scene.chain[rows], 2 * anchor + later)[kept]
    chains = Groups.of(scene, rows, key)
    return chains.knowing(anchor=anchor[kept][np.searchsorted(rows, chains.first(chains.boxes.rows))])


def _best_views(chains: Groups) -> NDArrayFloat:
    chance = chains.boxes.confidence[np.lexsort((-chains.boxes.confidence, chains.group))]
    better = np.arange(len(chance)) - chains.starts[chains.group] < _BETTER_FEW
    return chains.mean(np.where(better, chance, np.nan))


def _travelled_m(chains: Groups) -> NDArrayFloat:
    """Along its heading, beyond what a change of view and estimated poses account for."""
    boxes, scene = chains.boxes, chains.boxes.scene
    step = np.diff(boxes.world_position, prepend=0) * np.exp(-1j * scene.world[boxes.rows, -1])
    step[chains.starts] = 0
    # One leap is a link to another object, and no travel.
    ahead_m = np.abs(chains.sum(step.real)) - chains.max(np.abs(step))
    drift_m = DRIFT_MPS * chains.duration_s * (not scene.scene.grounded)
    return (ahead_m - drift_m - _WOBBLE_M).clip(0)


def _neighbours_unlabelled(chains: Groups) -> NDArrayFloat:
    """Of the likely objects around each. One car is missed in a row, but a whole car park is left by rule."""
    scene, tracks = chains.boxes.scene, label_tracks(chains.boxes.scene)
    place = chains.sum(chains.boxes.world_position) / chains.count
    labelled = tracks.sum(tracks.boxes.world_position) / tracks.count
    bare = (chains["anchor"] == NONE) * (chains["best_views"] > _NEIGHBOUR_CHANCE) * (chains.count > 1)
    others, weight = np.append(place, labelled), np.append(bare, np.ones(len(labelled)))
    i, j = nearby_pairs(
        place, np.zeros(len(place), int), others, np.zeros(len(others), int), _NEIGHBOURHOOD_M
    )
    apart_m = np.abs(place[i] - others[j])
    weight = weight[j] * (1 - (apart_m / _NEIGHBOURHOOD_M) ** 2) * (apart_m > _WOBBLE_M)
    share = np.bincount(i, weight * (j < len(place)), len(place)) / (np.bincount(i, weight, len(place)) + 0.5)
    return share * (1.0 if scene.scene.sequential else np.nan)


@register
class UnlabelledPoints(Check):
    name, kind = "unlabelled_points", "missing_track"
    stage = Stage.MISSING + 4
    discounted_by_share = True
    rule = Rule(
        [
            *_FEATURES,
            fact("travelled", "travels", "m", PriorCurve((0, 0), (6, 2))),
            fact(
                "neighbours",
                "share of the objects near it without a label",
                "",
                PriorCurve((0.15, 0), (0.7, -1.5)),
            ),
            camera_feature(-3, 2),
        ],
        bias=_ALONE,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        chains = self._measured(scene)
        return chains.knowing(
            suspect=chains["suspect"] & (chains["anchor"] == NONE),
            travelled=over_time(chains, _travelled_m(chains)),
            neighbours=_neighbours_unlabelled(chains),
        )

    def _measured(self, scene: TrackedScene) -> Groups:
        chains = _bare_chains(scene)
        rows, every = chains.boxes.rows, np.ones(len(chains), bool)
        searched = _frames_searched(scene, rows)
        ignored = np.bincount(scene.chain[scene.sensed], scene.scene.boxes.ignored[scene.sensed], len(scene))
        missed = scene.watched[rows] & self.norms.calibration.detected[scene.class_index[rows]]
        return chains.knowing(
            # A chain that spends most of its time in ignored regions is the rim of something ignored.
            suspect=ignored[chains.first(scene.chain[rows])] <= chains.count,
            best_views=_best_views(chains),
            usual_view=chains.mean(chains.boxes.confidence),
            sightings=over_time(chains, chains.count),
            steadiness=over_time(chains, chains.count / (chains.last(searched) - chains.first(searched) + 1)),
            points=chains.max(measured(chains, POINTS)[:, 0]),
            inside=chains.mean(share_inside_labels(chains, every)),
            undetected=chains.mean(1.0 * missed) if scene.predicted.any() else np.full(len(chains), np.nan),
        )

    def draft(self, chain: Groups) -> Draft:
        scene, anchor, chance = chain.boxes.scene, int(chain["anchor"]), chain.boxes.confidence
        plain = np.flatnonzero(chance >= _PLAIN * chance.max())
        rows = chain.boxes.rows[plain[0] : plain[-1] + 1]
        rows = rows[np.unique(scene.frame[rows], return_index=True)[1]]
        labels = rows[:0] if anchor == NONE else scene.labels_of(anchor)
        labels = labels[
            np.argsort(np.abs(scene.frame[labels] - scene.frame[anchor]), kind="stable")[:_LEADING_IN]
        ]
        first, last = scene.frame[np.union1d(rows, labels[:1])[[0, -1]]]
        frame = np.setdiff1d(first + np.flatnonzero(scene.labelled[first : last + 1]), scene.frame[labels])
        model = rows[0] if anchor == NONE else anchor
        shape = draw(scene, np.union1d(rows, labels), frame, scene.shape[model, SIZE])

        label, seen = scene.class_name(model), np.searchsorted(frame, scene.frame[rows])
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
            fact("beyond_s", "found beyond its labels for", "s", PriorCurve((0.5, -2), (3, 0))),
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


def _at_the_same_place(scene: TrackedScene, rows: NDArrayInt) -> NDArrayInt:
    """The sightings, at any time, of the place where this object stands. None if it moves."""
    place = ground_position(scene.world[rows])
    middle = np.median(place.real) + 1j * np.median(place.imag)
    if not scene.scene.sequential or np.median(np.abs(place - middle)) > _WOBBLE_M:
        return rows
    others = _bare_chains(scene).boxes
    return others.rows[np.abs(others.world_position - middle) < scene.shape[rows[0], 4] / 2 + _SAME_PLACE_M]
