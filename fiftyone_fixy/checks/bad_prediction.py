"""A ghost, or a misplaced or misclassified prediction. Labels serve only for learning."""

from collections.abc import Sequence

import numpy as np

from ..geometry import YAW, Array, ground_position, nearby_pairs, wrap_angle
from ..loa import Contrast, Groups, ObservationFeature, Observations, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from ..tracking.bundlers import affinity
from .chains import chain_features, frames_seen
from .check import Check
from .drafts import Draft, counted, frames_phrase, range_phrase
from .label_tracks import SIZE, median_log_size
from .plausibility import box_features, confidence_level
from .registry import register
from .surroundings import Horizon

_SHARES = np.linspace(0, 1, 21)
_NEIGHBOURHOOD_M = 6.0
_ORDINARY_MISFIT = 7.8  # chi-squared in three dimensions, at 95%


def _column(name: str, unit: str = "", *prior: tuple[float, float]) -> ObservationFeature:
    return ObservationFeature(
        lambda box: box[name], name=name, unit=unit, distribution=Contrast(prior or [(0, 0)])
    )


def _against_own_chain(chains: Groups) -> dict[str, Array]:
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
    return {
        "off its path": np.where(lone, 0.5, off_path / np.sqrt(1 + np.abs(share - 0.5))),
        "turned from its neighbours": np.where(lone, 0.3, turned),
        "size against its track": np.abs(np.log(boxes.shape[:, SIZE]) - median_log_size(chains)[group]).max(
            axis=1, initial=0
        ),
        "class against its track": 1 - np.bincount(kind, weight)[kind] / chains.sum(weight)[group],
        "neighbours' confidence": (level[before] + level[after]) / 2,
        "time from an end": np.minimum(time_s - time_s[first], time_s[last] - time_s).clip(max=2),
    }


def _among_surer_boxes(scene: TrackedScene, leads: Array) -> dict[str, Array]:
    """From predictions alone, so that labelled and unlabelled scenes look alike."""
    position, nearest = ground_position(scene.shape), np.full(len(scene), _NEIGHBOURHOOD_M)
    i, j = (
        leads[side]
        for side in nearby_pairs(
            position[leads], scene.frame[leads], position[leads], scene.frame[leads], _NEIGHBOURHOOD_M
        )
    )
    i, j = i[scene.rank[j] > scene.rank[i]], j[scene.rank[j] > scene.rank[i]]
    np.minimum.at(nearest, i, np.abs(position[i] - position[j]))
    hidden = Horizon(scene, scene.leads & ~(scene.rank < 0.3)).occlusion(scene.shape, scene.frame)
    return {"distance to a surer box": nearest[scene.leader], "hidden by surer boxes": hidden}


def _second_box(boxes: Observations) -> Array:
    """Whether the same detector has a more confident box on the object."""
    source, leader = boxes.scene.scene.boxes.source, boxes.scene.leader[boxes.rows]
    return 1.0 * ((leader != boxes.rows) & (source[leader] == source[boxes.rows]))


def _other_class(boxes: Observations) -> Array:
    return 1.0 * (boxes.class_index != boxes.scene.columns["meant_class"][boxes.scene.leader[boxes.rows]])


@register
class BadPrediction(Check):
    kind = "bad_prediction"
    per_box = True
    learning = "weights"
    learned: Array
    task = "predictions"
    rule = Rule(
        [
            *box_features(-1),
            *chain_features(-1),
            TrackFeature(
                lambda c: c.mean(confidence_level(c.boxes)),
                name="track's confidence",
                distribution=Contrast([(0, 1), (3, -1)], 1.5),
            ),
            TrackFeature(
                lambda c: c.max(confidence_level(c.boxes)), name="top confidence", distribution=Contrast()
            ),
            TrackFeature(
                lambda c: c.min(c.boxes.range_m), name="nearest range", unit="m", distribution=Contrast()
            ),
            _column("off its path", "m", (0.3, 0), (2, 2)),
            _column("turned from its neighbours", "rad", (0.2, 0), (1.2, 1.5)),
            _column("size against its track", "", (0.1, 0), (0.6, 2)),
            _column("class against its track", "", (0, 0), (0.5, 1), (1, 4)),
            _column("neighbours' confidence"),
            _column("time from an end", "s"),
            _column("hidden by surer boxes"),
            _column("distance to a surer box", "m"),
            _column("confidence within its class"),
            TrackFeature(
                lambda c: c.mean(c.boxes["confidence within its class"]),
                name="track's confidence within its class",
                distribution=Contrast(),
            ),
            ObservationFeature(
                _second_box, name="second box on an object", distribution=Contrast([(0, 0), (1, 1)])
            ),
            ObservationFeature(
                _other_class, name="class against a surer box", distribution=Contrast([(0, 0), (1, 3)])
            ),
        ],
        bias=-1.5,
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> Array:
        """Each class's confidence ranks at _SHARES."""
        rank, classes = (
            np.concatenate(c)
            for c in zip(*((s.rank[s.usable], s.class_index[s.usable]) for s in scenes), strict=True)
        )
        each = [
            np.append(rank[(classes == number) & ~np.isnan(rank)], _SHARES)
            for number in range(self.norms.class_count)
        ]
        return np.array([np.quantile(ranks, _SHARES) for ranks in each])

    def candidates(self, scene: TrackedScene) -> Groups:
        leads = np.flatnonzero(scene.leads)
        within = np.full(len(scene), np.nan)
        for number in np.unique(scene.class_index):
            within[scene.class_index == number] = np.interp(
                scene.rank[scene.class_index == number], self.learned[number], _SHARES
            )
        scene.columns.update({"confidence within its class": within, **_among_surer_boxes(scene, leads)})
        led = Groups.of(scene, leads, scene.chain[leads])
        for name, values in _against_own_chain(led).items():
            column = np.full(len(scene), np.nan)
            column[led.boxes.rows] = values if scene.scene.sequential else np.nan
            scene.columns[name] = column[scene.leader]
        rows = np.flatnonzero(~scene.human)
        return Groups.of(scene, rows, scene.chain[rows])

    def targets(self, candidates: Groups) -> Array:
        scene, rows = candidates.boxes.scene, candidates.boxes.rows
        label = scene.partner[scene.leader[rows]]
        placed = (label != NONE) & (affinity(scene.shape[rows], scene.shape[label]) > 0.35)
        right = placed & self.norms.calibration.stands_for[scene.class_index[rows], scene.class_index[label]]
        # A big car may pass for a small truck. The label may then be what is off, so it teaches nothing.
        arguable = placed & ~right
        misfit = self.norms.classes.misfit(np.log(scene.shape[label[arguable], SIZE]))
        arguable[arguable] = (
            misfit[np.arange(len(misfit)), candidates.boxes.class_index[arguable]] < _ORDINARY_MISFIT
        )
        telling = (scene.usable & scene.labelled[scene.frame] & ~scene.columns["unlabelled_area"])[
            rows
        ] & ~arguable
        return np.where(telling & scene.predicted[candidates.boxes.frame], ~right, np.nan)

    def draft(self, chain: Groups) -> Draft:
        scene, score = chain.boxes.scene, chain.boxes[self.name] * chain.boxes.scene.usable[chain.boxes.rows]
        worst = score >= score.max() / 2
        boxes = Observations(scene, chain.boxes.rows[worst])
        key = boxes.one(int(score[worst].argmax()))
        told = _signs(key, frames_seen(chain))[:3] or ["it is unlike those that labels confirm"]
        place = frames_phrase(boxes.frame) + range_phrase(scene, boxes.shape)
        reason = f"Doubtful {key.label} in {place}: {', '.join(told)}."
        return Draft.on(boxes, reason, clarity=score[worst], label=str(key.label))


def _signs(box: Observations, frames: Array) -> list[str]:
    """What speaks against one box, the most telling first."""
    other_class, astray_m = box["class against its track"], box["off its path"]
    resized, afloat_m = box["size against its track"], abs(box["above_ground_m"])
    signs = {
        f"its class differs from {other_class:.0%} of its track": other_class > 0.5,
        f"it is {astray_m:.1f} m off its path": astray_m > 0.8,
        f"its size is {np.expm1(resized):.0%} off its track's": resized > 0.25,
        f"it lies {afloat_m:.1f} m off the ground": afloat_m > 0.7,
        "a surer box covers the same object": _second_box(box) > 0,
        f"its confidence is {box.confidence:.2f}": not np.isnan(box.confidence),
    }
    told = [sign for sign, shows in signs.items() if shows]
    return told if np.isnan(frames) else [*told, f"its track has {counted(int(frames), 'frame')}"]
