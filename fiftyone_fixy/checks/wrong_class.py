"""The wrong class, on a whole track or on part of it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ..geometry import SIZE, NDArrayBool, NDArrayFloat
from ..loa import Groups, LogScore, PriorCurve, Rule
from ..phrases import counted
from ..scene import TrackedScene
from .camera import class_log_likelihood, share_called
from .chains import travel_speed
from .check import Check, Stage, fact
from .classes import ClassModel, ClassTraits, class_parts, log_size_density
from .drafts import Draft, Edits, frames_phrase
from .registry import register

_CONFUSION = "how_often_the_two_are_confused"
_MISFIT = "misfit_to_the_other_class"
_RULED_OUT = -30.0  # log odds
_CROSSWISE_RATE, _MISSIZED_RATE = 0.01, 0.02  # of tracks: sides swapped, and any other wrong size
_MISSIZED_COVARIANCE = 0.17**2 * np.eye(3) + 0.17**2  # of log sides; they often grow together
_SENSOR_SPREAD = 0.07  # of a sensor's log sides about a sound label's, at best
_SENSOR_WORTH = 5.0  # the most log odds that its size can give


def _measured(scene: TrackedScene, classes: ClassModel) -> Groups:
    """Each track's labels of each class, with their traits as facts."""
    parts = class_parts(scene)
    return parts.judged_by(classes).knowing(**ClassTraits.of(parts)._asdict())


def _traits(parts: Groups) -> ClassTraits:
    return ClassTraits._make(parts.facts[name] for name in ClassTraits._fields)


def _is_mixed(parts: Groups) -> NDArrayBool:
    track = parts.first(parts.boxes.scene.track[parts.boxes.rows])
    return np.bincount(track)[track] > 1


# Each of these gives (parts, classes) log likelihoods.


def _by_size(parts: Groups) -> NDArrayFloat:
    size, own = parts.learned.by_size(_traits(parts)), (np.arange(len(parts)), parts["given"])
    size[own] = np.logaddexp(size[own], _if_badly_drawn(parts))
    return size


def _by_detector(parts: Groups) -> NDArrayFloat:
    return parts.learned.by_detector(_traits(parts))


def _by_camera(parts: Groups) -> NDArrayFloat:
    return class_log_likelihood(replace(parts, single=False), len(parts.learned.tracks))


def _by_pace(parts: Groups) -> NDArrayFloat:
    return parts.learned.by_pace(_traits(parts))


def _by_use(parts: Groups) -> NDArrayFloat:
    return parts.learned.by_use(_traits(parts))


def _by_its_looks(parts: Groups) -> NDArrayFloat:
    return _by_size(parts) + _by_detector(parts) + _by_camera(parts) + _by_pace(parts)


def _for_the_other(likelihood: Callable[[Groups], NDArrayFloat]) -> LogScore:
    """The log odds of the other class against the labelled one."""

    def log_odds(parts: Groups) -> NDArrayFloat:
        table, each = likelihood(parts), np.arange(len(parts))
        other, given = (table[each, parts.facts[side]] for side in ("other", "given"))
        return (other - given).clip(_RULED_OUT)

    return LogScore(log_odds)


def _if_badly_drawn(parts: Groups) -> NDArrayFloat:
    """The log likelihood of each size where the class is right and the box wrong: a case for bad_box."""
    classes, traits = parts.learned, _traits(parts)
    own = np.arange(len(parts)), traits.given
    crosswise = classes.size_likelihood(traits.log_size[:, [1, 0, 2]])[own]
    apart = traits.log_size - classes.log_size[traits.given]
    covariance = classes.covariance[traits.given] + _MISSIZED_COVARIANCE
    misfit = np.einsum("ni,nij,nj->n", apart, np.linalg.inv(covariance), apart)
    missized = log_size_density(misfit, np.linalg.slogdet(covariance)[1])

    # A sensor that sees an object of the class's size, and not of the label's, speaks for that.
    seen, spread = parts["log_size_seen"], parts["error_of_size_seen"]
    of_class = np.hypot(classes.size_scale[traits.given], spread)
    as_class, as_label = (
        log_size_density((((seen - size) / scale) ** 2).sum(axis=1), 2 * np.log(scale).sum(axis=1))
        for size, scale in ((classes.log_size[traits.given], of_class), (traits.log_size, spread))
    )
    # It sees the near part of something large, so its doubts count only where the label is not far off.
    says = np.nan_to_num(as_class - as_label).clip(-_SENSOR_WORTH, _SENSOR_WORTH / (1 + (misfit / 6) ** 2))
    return np.logaddexp(np.log(_CROSSWISE_RATE) + crosswise, np.log(_MISSIZED_RATE) + missized + says)


@register
class WrongClass(Check):
    kind = "wrong_class"
    stage = Stage.CLASS
    rule = Rule(
        [
            fact("size", "difference from its class's usual size", "m", _for_the_other(_by_size)),
            fact("detectors_class", "share detected as the other class", "", _for_the_other(_by_detector)),
            fact(
                "cameras_class", "share of pictures that show the other class", "", _for_the_other(_by_camera)
            ),
            fact("speed", "speed", "m/s", _for_the_other(_by_pace)),
            fact(_CONFUSION, "objects of the other class", "", _for_the_other(_by_use)),
            fact("rivals", "classes that fit it about as well", "", PriorCurve((1, 0), (2, 0.7), (5, 1.6))),
            # Something that fits neither class may be of neither, or have a bad box.
            fact(_MISFIT, "misfit to the other class", "standard deviations", PriorCurve((3, 0), (6, -6))),
        ]
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        """The tracks of one class, each with the likeliest other."""
        classes, known = self.norms.classes, self.norms.label_tracks
        parts = _measured(scene, classes)
        seen, error = self._size_seen(parts)
        parts = parts.knowing(log_size_seen=seen, error_of_size_seen=error)
        given, each, others = parts["given"], np.arange(len(parts)), _by_its_looks(parts) + _by_use(parts)
        others[each, given] = -np.inf
        other, meant = others.argmax(axis=1), self.norms.calibration.stands_for
        return parts.knowing(
            suspect=~_is_mixed(parts) & (other != given) & (known[other] > 0) & (known[given] > 0),
            other=other,
            size=np.abs(np.exp(parts["log_size"]) - np.exp(classes.log_size[given])).max(axis=1),
            detectors_class=(parts["votes"][:, :-1] * meant[:, other].T).sum(axis=1),
            cameras_class=share_called(parts, other, given),
            speed=travel_speed(parts),
            rivals=1 / softmax(np.nan_to_num(others, neginf=-1e9), axis=1).max(axis=1),
            **{
                _CONFUSION: 1.0 * known[other],
                _MISFIT: np.sqrt(classes.misfit(parts["log_size"])[each, other]),
            },
        )

    def _size_seen(self, parts: Groups) -> tuple[NDArrayFloat, NDArrayFloat]:
        """(n, 3) each part's log size by the sensors, or NaN, and its error."""
        scene = parts.boxes.scene
        total, precision, count = np.zeros((3, len(scene), 3))
        for read in self.norms.estimate(scene).of_labels:
            rows, shape = read.rows, read.shape
            weight = (shape[:, SIZE] / read.lasting[:, SIZE]) ** 2
            total[rows] += weight * np.log(shape[:, SIZE])
            precision[rows] += weight
            count[rows] = 1
        total, precision, count = (parts.sum(table[parts.boxes.rows]) for table in (total, precision, count))
        with np.errstate(invalid="ignore", divide="ignore"):
            return total / precision, np.hypot(np.sqrt(count / precision), _SENSOR_SPREAD)

    def draft(self, part: Groups) -> Draft:
        boxes, label, other = part.boxes, str(part.label), self.norms.class_name(int(part["other"]))
        size, usual = np.exp(part["log_size"]), np.exp(self.norms.classes.log_size[part.class_index])
        reason = f"Labelled {label}, but at {_metres(size)} it looks like a {other}"
        if self.norms.label_tracks[part.class_index] > 2:
            reason += f" (a usual {label} is {_metres(usual)})"
        called, (by_detector, by_camera) = (
            int(part["votes"][:-2].argmax()),
            (np.diff(judge(part)[0, [part["given"], part["other"]]]) for judge in (_by_detector, _by_camera)),
        )
        if by_detector > 0.5 and part["votes"][called] > 0.3:
            name, share = self.norms.class_name(called), part["votes"][called]
            reason += f", and the detector calls it {name} {share:.0%} of the time"
        if by_camera > 1:
            reason += f", and the camera takes it for a {other} too"
        return Draft.on(boxes, f"{reason}.", Edits.change(boxes, label=other), excuses=boxes.rows[:0])


@register
class ChangingClass(Check):
    """An object has one class, so where a track's changes, every part but the likeliest is wrong."""

    name, kind = "changing_class", "wrong_class"
    stage = Stage.CLASS
    rule = Rule(
        [
            fact("rest", "frames of its track with the other class", "", PriorCurve((1, 0.5), (10, 2))),
            fact("size", "difference from its class's usual size", "m", PriorCurve((0.5, 0), (3, 2))),
        ],
        bias=4.0,
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        parts = _measured(scene, self.norms.classes)
        unseen = np.full((len(parts), 3), np.nan)
        parts = parts.knowing(log_size_seen=unseen, error_of_size_seen=unseen)
        given, track = (
            parts["given"],
            np.unique(parts.first(scene.track[parts.boxes.rows]), return_inverse=True)[1],
        )
        support, frames = np.zeros((2, track.max(initial=0) + 1, self.norms.class_count))
        share = parts.count / np.bincount(track, parts.count)[track]
        np.add.at(support, track, _by_its_looks(parts) * share[:, None])
        frames[track, given] = parts.count
        with np.errstate(divide="ignore"):
            other = (support + 2 * np.log(frames)).argmax(axis=1)[track]
        size = np.abs(np.exp(parts["log_size"]) - np.exp(self.norms.classes.log_size[given])).max(axis=1)
        return parts.knowing(suspect=other != given, other=other, rest=frames[track, other], size=size)

    def draft(self, part: Groups) -> Draft:
        scene, boxes = part.boxes.scene, part.boxes
        track = scene.labels_of(boxes.rows[0])
        rest = track[scene.class_index[track] == part["other"]]
        other = scene.class_name(rest[0])
        reason = (
            f"Labelled {part.label} in {frames_phrase(boxes.frame)}, "
            f"but {other} in {counted(len(rest), 'other frame')} of this track."
        )
        return Draft.on(boxes, reason, Edits.change(boxes, label=other), explains=track, excuses=track[:0])


def _metres(size: NDArrayFloat) -> str:
    return " x ".join(f"{side:.1f}" for side in size) + " m"
