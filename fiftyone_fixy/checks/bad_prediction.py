"""A ghost, or a misplaced or misclassified prediction. Labels teach the rule, and name what a box is on."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from ..geometry import SIZE, YAW, NDArrayFloat, NDArrayInt, ground_position, nearby_pairs, wrap_angle
from ..loa import Contrast, Feature, Groups, ObservationFeature, Observations, Rule, TrackFeature
from ..phrases import counted
from ..scene import NONE, TrackedScene
from ..tracking.bundlers import affinity
from .chains import chain_features, confidence_level, frames_seen
from .check import Check
from .drafts import Draft, frames_phrase, range_phrase
from .label_tracks import median_log_size
from .plausibility import box_features, comparable
from .registry import register
from .surroundings import Horizon

_SHARES = np.linspace(0, 1, 21)
_NEARBY_M = 6.0  # a surer box further off is no reason for this one
_SOLID_RANK = 0.3  # less confident boxes hide nothing
_WELL_PLACED = 0.35  # affinity to its label
_ORDINARY_MISFIT = 7.8  # chi-squared in three dimensions, at 95%
_LONE_OFF_PATH_M, _LONE_TURN_RAD = 0.5, 0.3  # a chain too short to have a path counts as a restless one


def _column(id: str, name: str, unit: str = "", *prior: tuple[float, float], **more: Any) -> Feature:
    curve = Contrast(prior or [(0, 0)], **more)
    return ObservationFeature(lambda box: box[id], id=id, name=name, unit=unit, distribution=curve)


def _against_own_chain(chains: Groups) -> dict[str, NDArrayFloat]:
    """How each box differs from the rest of its chain."""
    boxes, group = chains.boxes, chains.group
    scene, time_s, position = boxes.scene, boxes.time_s, boxes.world_position
    slot = np.arange(len(group))
    first, last = chains.starts[group], (chains.starts + chains.count - 1)[group]
    # The neighbours to either side or, at an end, the next two inward.
    before = np.where(slot == first, slot + 2, slot - 1).clip(first, last)
    after = np.where(slot == last, slot - 2, slot + 1).clip(first, last)
    lone = chains.count[group] < 3
    share = (time_s - time_s[before]) / np.where(lone, 1, time_s[after] - time_s[before])
    off_path = np.abs(position - position[before] - share * (position[after] - position[before]))
    heading = scene.world[boxes.rows, YAW]
    turned = np.minimum(*(np.abs(wrap_angle(heading - heading[other], np.pi)) for other in (before, after)))
    level = confidence_level(boxes)
    pair = group * (len(scene.classes) + 1) + boxes.class_index
    _, kind = np.unique(pair, return_inverse=True)
    weight = 0.2 + np.nan_to_num(level, nan=1)
    resized = np.log(boxes.shape[:, SIZE]) - median_log_size(chains)[group]
    return {
        "off_its_path": np.where(lone, _LONE_OFF_PATH_M, off_path / np.sqrt(1 + np.abs(share - 0.5))),
        "turned_from_its_neighbours": np.where(lone, _LONE_TURN_RAD, turned),
        "size_against_its_track": np.abs(resized).max(axis=1, initial=0),
        "class_against_its_track": 1 - np.bincount(kind, weight)[kind] / chains.sum(weight)[group],
        "neighbours_confidence": (boxes.confidence[before] + boxes.confidence[after]) / 2,
        "neighbours_level": (level[before] + level[after]) / 2,
        "time_from_an_end": np.minimum(time_s - time_s[first], time_s[last] - time_s).clip(max=2),
    }


def _among_surer_boxes(scene: TrackedScene, leads: NDArrayInt) -> dict[str, NDArrayFloat]:
    """From predictions alone, so that labelled and unlabelled scenes look alike."""
    position, nearest = ground_position(scene.shape), np.full(len(scene), _NEARBY_M)
    i, j = nearby_pairs(position[leads], scene.frame[leads], position[leads], scene.frame[leads], _NEARBY_M)
    surer = scene.rank[leads[j]] > scene.rank[leads[i]]
    i, j = leads[i[surer]], leads[j[surer]]
    np.minimum.at(nearest, i, np.abs(position[i] - position[j]))
    hidden = Horizon(scene, scene.leads & ~(scene.rank < _SOLID_RANK)).occlusion(scene.shape, scene.frame)
    source, meant = scene.scene.boxes.source, scene.columns["meant_class"]
    return {
        "distance_to_a_surer_box": nearest[scene.leader],
        "hidden_by_surer_boxes": hidden,
        "second_box_on_an_object": 1.0 * (~scene.leads & (source[scene.leader] == source)),
        "class_against_a_surer_box": 1.0 * (meant != meant[scene.leader]),
    }


@register
class BadPrediction(Check):
    kind = "bad_prediction"
    per_box = True
    learning = "weights"
    learned: NDArrayFloat
    task = "predictions"
    rule = Rule(
        [
            *box_features(-1),
            *chain_features(-1),
            TrackFeature(
                lambda c: c.mean(c.boxes.confidence),
                id="tracks_confidence",
                name="track's mean confidence",
                distribution=Contrast([(0, 1), (3, -1)], 1.5, on=lambda c: c.mean(confidence_level(c.boxes))),
            ),
            TrackFeature(
                lambda c: c.mean(c.boxes["confidence_within_its_class"]),
                id="tracks_confidence_within_its_class",
                name="share of its class less confident than its track",
                distribution=Contrast(),
            ),
            _column("confidence_within_its_class", "share of its class that is less confident"),
            _column(
                "neighbours_confidence", "confidence before and after", on=itemgetter("neighbours_level")
            ),
            _column("off_its_path", "distance from its path", "m", (0.3, 0), (2, 2)),
            _column("turned_from_its_neighbours", "turn from its track", "rad", (0.2, 0), (1.2, 1.5)),
            _column("size_against_its_track", "size against its track", "log ratio", (0.1, 0), (0.6, 2)),
            _column("class_against_its_track", "share with another class", "", (0, 0), (0.5, 1), (1, 4)),
            _column("time_from_an_end", "time from an end of its track, up to 2 s", "s"),
            _column("hidden_by_surer_boxes", "share hidden by surer boxes"),
            _column("distance_to_a_surer_box", "distance to a surer box, up to 6 m", "m"),
            _column("second_box_on_an_object", "second box on an object (1 or 0)", "", (0, 0), (1, 1)),
            _column("class_against_a_surer_box", "a surer box disagrees (1 or 0)", "", (0, 0), (1, 3)),
        ],
        bias=-1.5,
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> NDArrayFloat:
        """Each class's confidence ranks at _SHARES."""
        rank = np.concatenate([scene.rank[scene.usable] for scene in scenes])
        classes = np.concatenate([scene.class_index[scene.usable] for scene in scenes])
        known = ~np.isnan(rank)
        each = [np.append(rank[known & (classes == n)], _SHARES) for n in range(self.norms.class_count)]
        return np.array([np.quantile(ranks, _SHARES) for ranks in each])

    def candidates(self, scene: TrackedScene) -> Groups:
        leads = np.flatnonzero(scene.leads)
        within = np.full(len(scene), np.nan)
        for number in np.unique(scene.class_index):
            own = scene.class_index == number
            within[own] = np.interp(scene.rank[own], self.learned[number], _SHARES)
        scene.columns.update({"confidence_within_its_class": within, **_among_surer_boxes(scene, leads)})
        led = Groups.of(scene, leads, scene.chain[leads])
        for name, values in _against_own_chain(led).items():
            column = np.full(len(scene), np.nan)
            column[led.boxes.rows] = values if scene.scene.sequential else np.nan
            scene.columns[name] = column[scene.leader]
        rows = np.flatnonzero(~scene.human)
        return Groups.of(scene, rows, scene.chain[rows])

    def targets(self, candidates: Groups) -> NDArrayFloat:
        scene, rows = candidates.boxes.scene, candidates.boxes.rows
        label = scene.partner[scene.leader[rows]]
        placed = (label != NONE) & (affinity(scene.shape[rows], scene.shape[label]) > _WELL_PLACED)
        right = placed & self.norms.calibration.stands_for[scene.class_index[rows], scene.class_index[label]]
        # A big car may pass for a small truck. The label may then be what is off, so it teaches nothing.
        arguable = placed & ~right
        misfit = self.norms.classes.misfit(np.log(scene.shape[label[arguable], SIZE]))
        arguable[arguable] = (
            misfit[np.arange(len(misfit)), candidates.boxes.class_index[arguable]] < _ORDINARY_MISFIT
        )
        telling = comparable(scene)[rows] & scene.predicted[candidates.boxes.frame] & ~arguable
        return np.where(telling, ~right, np.nan)

    def draft(self, chain: Groups) -> Draft:
        scene, rows = chain.boxes.scene, chain.boxes.rows
        score = chain.boxes[self.name] * scene.usable[rows]
        worst, (true_class, labelled) = score >= score.max() / 2, _class_of(chain)
        classes = scene.class_index[rows]
        misnamed = worst & ~self.norms.calibration.stands_for[classes, true_class]
        misnamed &= true_class < len(scene.classes)  # a class that the model never saw has no name
        # A ghost may flit between classes too, and then all of it is wrong.
        if on_object := misnamed.any() and (labelled or 2 * misnamed.sum() > worst.sum()):
            worst = misnamed & (classes == np.bincount(classes[misnamed]).argmax())
        boxes = Observations(scene, rows[worst])
        key = boxes.one(int(score[worst].argmax()))
        what = f"Doubtful {key.label}"
        if on_object:
            what = f"{key.label} box{'es' * (len(boxes) > 1)} on a {self.norms.class_name(true_class)}"
        told = _signs(key, frames_seen(chain))[:3] or ["it is unlike those that labels confirm"]
        place = frames_phrase(boxes.frame) + range_phrase(scene, boxes.shape)
        reason = f"{what} in {place}: {', '.join(told)}."
        return Draft.on(boxes, reason, clarity=score[worst], label=str(key.label))


def _class_of(chain: Groups) -> tuple[int, bool]:
    """The class of the object under a chain, and whether labels tell it or only the surer boxes."""
    scene, rows = chain.boxes.scene, chain.boxes.rows
    rows = rows[scene.leads[rows]]
    labels = scene.partner[rows][scene.partner[rows] != NONE]
    voters = labels if (labelled := 2 * len(labels) > len(rows)) else rows
    weight = np.nan_to_num(scene.rank[voters], nan=1) + 1e-3
    return int(np.bincount(scene.columns["meant_class"][voters], weight).argmax()), labelled


def _signs(box: Observations, frames: NDArrayFloat) -> list[str]:
    """What speaks against one box, the most telling first."""
    other_class, astray_m = box["class_against_its_track"], box["off_its_path"]
    resized, afloat_m = box["size_against_its_track"], abs(box["above_ground_m"])
    signs = {
        f"its class differs from {other_class:.0%} of its track": other_class > 0.5,
        f"it is {astray_m:.1f} m off its path": astray_m > 0.8,
        f"its size is {np.expm1(resized):.0%} off its track's": resized > 0.25,
        f"it lies {afloat_m:.1f} m off the ground": afloat_m > 0.7,
        "a surer box covers the same object": box["second_box_on_an_object"] > 0,
        f"its confidence is {box.confidence:.2f}": not np.isnan(box.confidence),
    }
    told = [sign for sign, shows in signs.items() if shows]
    return told if np.isnan(frames) else [*told, f"its track has {counted(int(frames), 'frame')}"]
