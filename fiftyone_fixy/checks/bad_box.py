"""Wrong position, size or heading: an object's labels differ from the estimate of its true boxes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, Z, box_offset_m, ground_position, wrap_angle
from ..geometry.arrays import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject
from ..loa import Groups, Rule
from ..scene import NONE, TrackedScene
from ..tracking.pairing import best_of_each
from .boxes.detections import detections
from .boxes.deviations import Deviations
from .boxes.estimate import estimate
from .boxes.measures import measure
from .boxes.odds import network, squashed
from .boxes.readings import DIMENSIONS, ELEVATION, HEADING, POSITION
from .boxes.tolerances import Tolerances
from .check import Check, Stage, judged_fact
from .drafts import Draft, Edits, frames_phrase
from .label_tracks import SIZE, label_tracks
from .registry import register

_BIAS = -3.0  # about the log odds of a deviation of which nothing more is known
_RARER = -0.6  # in log odds: bad tracks are rarer in a delivery than in the network's training
_FAINTEST = 0.13  # the least chance of a candidate
# How often a correction must help, to be proposed: the mistake's own, one in its frames, one elsewhere.
_HELPS, _HELPS_BESIDE, _HELPS_ELSEWHERE = 0.75, 0.5, 0.9
_AS_LIKELY = 0.95  # of the deviations this near a track's likeliest, the gravest is shown
_TELLING_GAIN, _PLAIN_GAIN = 0.5, 3.0  # in log likelihood, for a reason to name a sensor, and a jump
_NEARLY_ALL = 0.9  # of a track, which leaves no rest to compare with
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


@register
class BadBox(Check):
    kind = "bad_box"
    stage = Stage.BOX
    learned: Tolerances
    rule = Rule([judged_fact(*shown) for shown in (*_ERRORS.values(), *_TOPICS.values())], bias=_BIAS)

    def learn(self, scenes: Sequence[TrackedScene]) -> Tolerances:
        return Tolerances.learn(scenes, self.norms)

    def candidates(self, scene: TrackedScene) -> Groups:
        """One for each track, scored by one deviation, with the boxes of all that are to be mended."""
        tracks = label_tracks(scene)
        if not len(tracks):
            ids = [id + part for id in self.rule.ids for part in ("", "_log_odds")]
            return tracks.knowing(**dict.fromkeys(ids, np.zeros(0)))
        rows, estimated = tracks.boxes.rows, estimate(scene, self.norms, self.learned)
        found = Deviations.of(estimated)
        measures = measure(estimated, found)
        log_odds, parts = network().log_odds(squashed(measures.inputs))
        track = tracks.group[found.start]
        confirmed, helps = expit(log_odds).T
        # A track must face one way, and its witnesses have had their vote, so the lesser part turns round.
        outvoted = (measures.inputs["error.reversed"] == 1) & (measures.inputs["extent.share"] < 0.5)
        top, believed = _choose(found, track, confirmed, np.where(outvoted, confirmed, helps))

        shown = np.unique(found.slots[(believed | np.isin(np.arange(len(found)), top))[found.owner]])
        scene.columns["true_box"] = scene.shape.copy()
        error = found.total_error(believed, len(rows))[:, shown]
        scene.columns["true_box"][rows[shown]] = estimated.without(error, shown)

        key, aspect = measures.key[top], found.aspect[top]
        key_row, true = rows[found.slots[key]], estimated.without(found.error[:, key], found.slots[key])
        topics, facts = np.array([name.split(".")[0] for name in sorted(measures.inputs)]), {}
        rest = log_odds[top, 0] + _RARER - _BIAS
        for topic, (id, _, _) in _TOPICS.items():
            facts[id], facts[f"{id}_log_odds"] = measures.shown[topic][top], parts[top] @ (topics == topic)
            rest -= facts[f"{id}_log_odds"]
        for number, amount in enumerate(_errors(scene.shape[key_row], true)):
            id = _ERRORS[number][0]
            facts[id], facts[f"{id}_log_odds"] = np.where(aspect == number, [amount, rest], np.nan)
        gains = [measures.inputs[f"{topic}.gain"][top] for topic in ("physics", "sensors", "sense")]
        return Groups.in_order(scene, rows[shown], tracks.group[shown]).knowing(
            **facts,
            aspect=aspect,
            whole=found.whole[top],
            share=measures.inputs["extent.share"][top],
            span=np.column_stack([rows[found.start[top]], rows[found.stop[top] - 1]]),
            key_row=key_row,
            true_key_box=true,
            gains=np.column_stack(gains),
            sensor=_best_heard(estimated.heard, track[top]),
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
            clarity=(boxes.rows == candidate["key_row"]) + np.tanh(box_offset_m(true, boxes.shape)) / 2,
            explains=np.append(touched, seen[seen != NONE]),
            excuses=seen[seen != NONE],
        )


def _choose(
    found: Deviations, track: NDArrayInt, confirmed: NDArrayFloat, helps: NDArrayFloat
) -> tuple[NDArrayInt, NDArrayBool]:
    """The deviation to show for each track that has a likely one, and which are to be mended with them."""
    likeliest = np.zeros(track.max(initial=0) + 1)
    np.maximum.at(likeliest, track, confirmed)
    gravity = found.max(found.loss).clip(max=1.5) * (found.stop - found.start) ** 0.25
    top = best_of_each(track, gravity * (confirmed > _AS_LIKELY * likeliest[track]))
    top = top[confirmed[top] > _FAINTEST]
    lead = np.full(len(likeliest), NONE)
    lead[track[top]] = top
    lead = lead[track]
    beside = (found.start < found.stop[lead]) & (found.stop > found.start[lead])
    believed = helps > np.where(beside, _HELPS_BESIDE * confirmed[lead], _HELPS_ELSEWHERE)
    # Where the mistake itself cannot be mended, lesser corrections are not worth a verdict.
    return top, believed & (lead != NONE) & (helps > _HELPS * confirmed)[lead]


def _best_heard(heard: dict[str, NDArrayFloat], tracks: NDArrayInt) -> NDArrayObject:
    """The name of the sensor with the most readings of each."""
    counts = np.array([np.zeros(len(tracks)), *(count[tracks] for count in heard.values())])
    return np.array(["", *heard], object)[counts.argmax(axis=0)]


def _errors(drawn: NDArrayFloat, true: NDArrayFloat) -> NDArrayFloat:
    """(4, n) by aspect, in metres and degrees."""
    change = np.abs(drawn - true)
    turned = np.degrees(np.abs(wrap_angle(change[:, YAW])))
    return np.array([np.abs(ground_position(change)), change[:, Z], change[:, SIZE].max(axis=1), turned])


def _reason(candidate: Groups) -> str:
    scene, aspect = candidate.boxes.scene, int(candidate["aspect"])
    drawn, true = scene.shape[candidate["key_row"]], candidate["true_key_box"]
    frames, amount = frames_phrase(scene.frame[candidate["span"]]), candidate[_ERRORS[aspect][0]]
    physics, sensors, sense = candidate["gains"]
    sensor = f"the {candidate['sensor']}"
    seen, partial = sensors > _TELLING_GAIN, candidate["share"] < 0.5
    by_own_track = physics > _PLAIN_GAIN and (partial or not seen)
    has_rest = not candidate["whole"] and candidate["share"] < _NEARLY_ALL
    jumps = has_rest and (aspect == DIMENSIONS or by_own_track or max(sensors, sense) <= 0)
    also = f", and {sensor} agrees" if jumps and seen else ""
    if aspect == DIMENSIONS:
        side = LENGTH + int(np.abs(np.log(drawn[SIZE] / true[SIZE])).argmax())
        source = "the rest of this track has" if jumps else f"{sensor} has" if seen else "its class suggests"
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
