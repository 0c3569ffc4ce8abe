"""Wrong position, size or heading: an object's labels differ from the estimate of its true boxes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, NDArrayFloat, Z, box_fit, ground_position, wrap_angle
from ..loa import Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from ..tracking.pairing import best_of_each
from .boxes.detections import detections
from .boxes.deviations import Deviations
from .boxes.estimate import estimate
from .boxes.measures import measure
from .boxes.odds import network, squashed
from .boxes.readings import DIMENSIONS, ELEVATION, HEADING, POSITION
from .boxes.tolerances import Tolerances
from .check import Check, Stage, fact
from .drafts import Draft, Edits, frames_phrase
from .label_tracks import SIZE, label_tracks
from .registry import register

_BIAS = -3.0  # about the log odds of a deviation of which nothing more is known
_FAINTEST = 0.02  # the least chance of a candidate
_HELPS = 0.6  # a correction is proposed if it helps this often where the finding is right
_SIDES = {LENGTH: "Length", WIDTH: "Width", HEIGHT: "Height"}
_ERRORS = {
    POSITION: ("centre_error", "centre off by", "m"),
    ELEVATION: ("elevation_error", "too high or low by", "m"),
    DIMENSIONS: ("size_error", "size off by", "m"),
    HEADING: ("heading_error", "heading off by", "°"),
}
_TOPICS = {
    "extent": ("frames_affected", "frames affected", ""),
    "view": ("range", "range", "m"),
    "sensors": ("sensor_offset", "offset from the detector or the lidar", "m"),
    "sense": ("sense_offset", "offset from the ground, its class's size or its travel", "m"),
    "physics": ("jump", "jump within its own track", "m"),
}


def _evidence(id: str, name: str, unit: str) -> TrackFeature:
    return fact(id, name, unit, LogScore(lambda tracks: tracks[f"{id}_log_odds"]))


@register
class BadBox(Check):
    kind = "bad_box"
    stage = Stage.BOX
    learned: Tolerances
    rule = Rule([_evidence(*shown) for shown in (*_ERRORS.values(), *_TOPICS.values())], bias=_BIAS)

    def learn(self, scenes: Sequence[TrackedScene]) -> Tolerances:
        return Tolerances.learn(scenes, self.norms)

    def candidates(self, scene: TrackedScene) -> Groups:
        """One for each track, judged by its likeliest deviation, with the boxes of all that are believed."""
        tracks = label_tracks(scene)
        if not len(tracks):
            ids = [id + part for id in self.rule.ids for part in ("", "_log_odds")]
            return tracks.knowing(**dict.fromkeys(ids, np.zeros(0)))
        rows, estimated = tracks.boxes.rows, estimate(scene, self.norms, self.learned)
        found = Deviations.of(estimated)
        inputs, metres, key = measure(estimated, found)
        log_odds, parts = network().log_odds(squashed(inputs))
        (confirmed, helps), track = expit(log_odds).T, tracks.group[found.start]
        top = best_of_each(track, log_odds[:, 0])
        top = top[confirmed[top] > _FAINTEST]
        likeliest = np.full(len(tracks), np.inf)
        likeliest[track[top]] = confirmed[top]
        believed = helps > _HELPS * likeliest[track]
        # Where the mistake itself cannot be mended, lesser corrections are not worth a verdict.
        believed &= np.isin(track, track[top[believed[top]]])
        shown = np.unique(found.slots[(believed | np.isin(np.arange(len(found)), top))[found.owner]])
        scene.columns["true_box"] = scene.shape.copy()
        scene.columns["true_box"][rows[shown]] = estimated.without(
            found.total_error(believed, len(rows))[:, shown], shown
        )

        key, aspect = key[top], found.aspect[top]
        key_row = rows[found.slots[key]]
        true = estimated.without(found.error[:, key], found.slots[key])
        topics = np.array([name.split(".")[0] for name in sorted(inputs)])
        by_topic = {topic: parts[top][:, topics == topic].sum(axis=1) for topic in _TOPICS}
        values = {topic: apart[top] for topic, apart in metres.items()}
        values["extent"] = (found.stop - found.start)[top] * 1.0
        values["view"] = tracks.boxes.range_m[found.slots[key]]
        facts = {}
        for topic, (id, _, _) in _TOPICS.items():
            facts[id], facts[f"{id}_log_odds"] = values[topic], by_topic[topic]
        rest, errors = log_odds[top, 0] - _BIAS - sum(by_topic.values()), _errors(scene.shape[key_row], true)
        for number, (id, _, _) in _ERRORS.items():
            facts[id] = np.where(aspect == number, errors[number], np.nan)
            facts[f"{id}_log_odds"] = np.where(aspect == number, rest, np.nan)
        gains = np.column_stack([inputs[f"{topic}.gain"][top] for topic in ("physics", "sensors", "sense")])
        return Groups.in_order(scene, rows[shown], tracks.group[shown]).knowing(
            **facts,
            aspect=aspect,
            whole=found.whole[top],
            span=np.column_stack([rows[found.start[top]], rows[found.stop[top] - 1]]),
            key_row=key_row,
            true_key_box=true,
            gains=gains,
            mendable=believed[top],
        )

    def draft(self, candidate: Groups) -> Draft:
        boxes, scene = candidate.boxes, candidate.boxes.scene
        true, track = boxes["true_box"], scene.labels_of(boxes.rows[0])
        edits = [Edits.change(boxes, true)] if candidate["mendable"] else []
        # A jump shows in its neighbours too, and predictions that the labels have left are no missed object.
        slots = np.searchsorted(track, boxes.rows)
        touched = track[np.concatenate([slots - 1, slots, slots + 1]).clip(0, len(track) - 1)]
        seen = detections(scene)[boxes.rows]
        return Draft.on(
            boxes,
            _reason(candidate),
            *edits,
            clarity=(boxes.rows == candidate["key_row"]) + (1 - box_fit(true, boxes.shape)) / 2,
            explains=np.append(touched, seen[seen != NONE]),
        )


def _errors(drawn: NDArrayFloat, true: NDArrayFloat) -> NDArrayFloat:
    """(4, n) by aspect, in metres and degrees."""
    change = np.abs(drawn - true)
    turned = np.degrees(np.abs(wrap_angle(change[:, YAW])))
    return np.array([np.abs(ground_position(change)), change[:, Z], change[:, SIZE].max(axis=1), turned])


def _reason(candidate: Groups) -> str:
    scene, aspect = candidate.boxes.scene, candidate["aspect"]
    drawn, true = scene.shape[candidate["key_row"]], candidate["true_key_box"]
    frames, amount = frames_phrase(scene.frame[candidate["span"]]), candidate[_ERRORS[aspect][0]]
    physics, sensors, sense = candidate["gains"]
    sensor = "the detector" if (detections(scene)[candidate.boxes.rows] != NONE).any() else "the lidar"
    jumps = not candidate["whole"] and (physics > 3 or max(sensors, sense) <= 0 or aspect == DIMENSIONS)
    seen = sensors > 0.5
    also = f", and {sensor} agrees" if jumps and seen else ""
    if aspect == DIMENSIONS:
        side = LENGTH + int(np.abs(np.log(drawn[SIZE] / true[SIZE])).argmax())
        source = "this track's median is" if jumps else f"{sensor} has" if seen else "its class suggests"
        return f"{_SIDES[side]} {drawn[side]:.1f} m in {frames}; {source} {true[side]:.1f} m{also}."
    sense_name = "its direction of travel" if aspect == HEADING else "the ground suggests"
    against = "the rest of this track" if jumps else f"{sensor}'s" if seen else sense_name
    if aspect == HEADING:
        return f"Heading in {frames} is up to {amount:.0f}° off from {against}{also}."
    if aspect == ELEVATION:
        way = "higher" if drawn[Z] > true[Z] else "lower"
        return f"Box in {frames} lies up to {amount:.1f} m {way} than {against}{also}."
    path = f"{sensor}'s" if seen and not jumps else "this track's path"
    return f"Centre in {frames} is up to {amount:.1f} m off {path}{also}."
