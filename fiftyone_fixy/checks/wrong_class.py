"""The wrong class, on a whole track or on part of it."""

import numpy as np
from scipy.special import logsumexp

from ..geometry import NDArrayFloat
from ..loa import Groups, PriorCurve, Rule
from ..phrases import counted
from ..scene import TrackedScene
from .boxes.readings import SIZES
from .boxes.tolerances import WITNESSES
from .camera import class_log_likelihood, share_called
from .chains import travel_speed
from .check import Check, Stage, fact, judged_fact
from .classes import ClassTraits, class_parts, log_size_density
from .drafts import Draft, Edits, frames_phrase
from .label_tracks import SIZE
from .registry import register

_CONFUSION = "how_often_the_two_are_confused"
_MISFIT = "misfit_to_the_other_class"
_CHANGE_LOG_ODDS = 5.0
_CROSSWISE_RATE, _MISSIZED_RATE = 0.01, 0.02  # of tracks: sides swapped, and any other wrong size
_MISSIZED_COVARIANCE = 0.17**2 * np.eye(3) + 0.17**2  # of log sides; they often grow together
_SENSOR_SPREAD = 0.07  # of a sensor's log sides about a sound label's, at best
_SENSOR_WORTH = 5.0  # the most log odds that its size can give


@register
class WrongClass(Check):
    kind = "wrong_class"
    stage = Stage.CLASS
    rule = Rule(
        [
            judged_fact("size", "size off its class's by", "m"),
            judged_fact("detectors_class", "share in which the detector calls it the other class", ""),
            judged_fact("cameras_class", "share in which the camera speaks for the other class", ""),
            judged_fact("speed", "speed", "m/s"),
            judged_fact(_CONFUSION, "objects of the other class", ""),
            judged_fact("rest_of_the_track", "frames of its track with the other class", ""),
            # Something that fits neither class may be of neither, or have a bad box.
            fact(_MISFIT, "misfit to the other class", "spreads", PriorCurve((3, 0), (6, -6))),
        ]
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        parts = class_parts(scene)
        traits = ClassTraits.of(parts)
        given, each, count = traits.given, np.arange(len(parts)), self.norms.class_count
        evidence = self.norms.classes.evidence(traits)
        evidence["cameras_class"] = class_log_likelihood(parts, count)
        common = evidence[_CONFUSION]
        evidence["size"][each, given] = np.logaddexp(
            evidence["size"][each, given], self._if_badly_drawn(parts, traits)
        )

        # A track has one class, so where it changes, every part but the likeliest is wrong.
        track = np.unique(scene.track[parts.first(parts.boxes.rows)], return_inverse=True)[1]
        mixed = np.bincount(track)[track] > 1
        joint = evidence["size"] + evidence["detectors_class"] + evidence["cameras_class"] + evidence["speed"]
        support = np.zeros((track.max(initial=0) + 1, count))
        np.add.at(support, track, joint * (parts.count / np.bincount(track, parts.count)[track])[:, None])
        frames = np.zeros_like(support)
        frames[track, given] = parts.count
        with np.errstate(divide="ignore"):
            prevailing = (support + 2 * np.log(frames)).argmax(axis=1)[track]

        others = np.where(np.arange(count) == given[:, None], -np.inf, joint + common)
        better = np.where(mixed, prevailing, others.argmax(axis=1))
        facts = {
            name: np.nan_to_num(table[each, better] - table[each, given], neginf=-30)
            for name, table in evidence.items()
        }
        with np.errstate(invalid="ignore"):
            facts[_CONFUSION] += np.nan_to_num(logsumexp(others, axis=1) - others[each, better]) * ~mixed
        so_far = sum(facts.values())
        facts["rest_of_the_track"] = np.where(mixed, _CHANGE_LOG_ODDS - np.minimum(so_far, 0), 0.0)
        facts = {f"{name}_log_odds": log_odds for name, log_odds in facts.items()}
        meant = self.norms.calibration.stands_for[:, better].T
        facts |= {
            "size": np.abs(np.exp(traits.log_size) - np.exp(self.norms.classes.log_size[given])).max(axis=1),
            "detectors_class": (traits.votes[:, :-1] * meant).sum(axis=1),
            "cameras_class": share_called(parts, better, given),
            "speed": travel_speed(parts),
            _CONFUSION: self.norms.label_tracks[better] * 1.0,
            "rest_of_the_track": frames[track, better],
        }
        facts[_MISFIT] = np.where(
            mixed, np.nan, np.sqrt(self.norms.classes.misfit(traits.log_size)[each, better])
        )
        suspect = (better != given) & (
            mixed | ((self.norms.label_tracks[better] > 0) & (self.norms.label_tracks[given] > 0))
        )
        return parts.knowing(
            **facts, suspect=suspect, better=better, mixed=mixed, votes=traits.votes, log_size=traits.log_size
        )

    def _if_badly_drawn(self, parts: Groups, traits: ClassTraits) -> NDArrayFloat:
        """The log likelihood of each size where the class is right and the box wrong: a case for bad_box."""
        classes, own = self.norms.classes, (np.arange(len(parts)), traits.given)
        crosswise = classes.size_likelihood(traits.log_size[:, [1, 0, 2]])[own]
        apart = traits.log_size - classes.log_size[traits.given]
        covariance = classes.covariance[traits.given] + _MISSIZED_COVARIANCE
        misfit = np.einsum("ni,nij,nj->n", apart, np.linalg.inv(covariance), apart)
        missized = log_size_density(misfit, np.linalg.slogdet(covariance)[1])

        # A sensor that sees an object of the class's size, and not of the label's, speaks for that.
        seen, spread = self._size_seen(parts)
        of_class = np.hypot(classes.size_scale[traits.given], spread)
        as_class, as_label = (
            log_size_density((((seen - size) / scale) ** 2).sum(axis=1), 2 * np.log(scale).sum(axis=1))
            for size, scale in ((classes.log_size[traits.given], of_class), (traits.log_size, spread))
        )
        # It sees the near part of something large, so its doubts count only where the label is not far off.
        says = np.nan_to_num(as_class - as_label).clip(
            -_SENSOR_WORTH, _SENSOR_WORTH / (1 + (misfit / 6) ** 2)
        )
        return np.logaddexp(np.log(_CROSSWISE_RATE) + crosswise, np.log(_MISSIZED_RATE) + missized + says)

    def _size_seen(self, parts: Groups) -> tuple[NDArrayFloat, NDArrayFloat]:
        """(n, 3) each part's log size by the sensors, or NaN, and its error."""
        scene = parts.boxes.scene
        total, precision, count = np.zeros((3, len(scene), 3))
        for read in WITNESSES.values():
            rows, shape, _, lasting = read(parts, self.norms)
            weight = (shape[:, SIZE] / lasting[:, SIZES]) ** 2
            total[rows] += weight * np.log(shape[:, SIZE])
            precision[rows] += weight
            count[rows] = 1
        total, precision, count = (parts.sum(table[parts.boxes.rows]) for table in (total, precision, count))
        with np.errstate(invalid="ignore", divide="ignore"):
            return total / precision, np.hypot(np.sqrt(count / precision), _SENSOR_SPREAD)

    def draft(self, part: Groups) -> Draft:
        scene, rows, boxes = part.boxes.scene, part.boxes.rows, part.boxes
        label, track = str(part.label), scene.labels_of(rows[0])
        if part["mixed"]:
            rest = track[scene.class_index[track] == part["better"]]
            better = scene.class_name(rest[0])
            reason = (
                f"Labelled {label} in {frames_phrase(boxes.frame)}, "
                f"but {better} in {counted(len(rest), 'other frame')} of this track."
            )
        else:
            better = self.norms.class_name(int(part["better"]))
            size, usual = np.exp(part["log_size"]), np.exp(self.norms.classes.log_size[part.class_index])
            reason = f"Labelled {label}, but at {_metres(size)} it looks like a {better}"
            reason += (
                f" (a usual {label} is {_metres(usual)})"
                if self.norms.label_tracks[part.class_index] > 2
                else ""
            )
            called = int(part["votes"][:-2].argmax())
            if part["detectors_class_log_odds"] > 0.5 and part["votes"][called] > 0.3:
                name, share = self.norms.class_name(called), part["votes"][called]
                reason += f", and the detector calls it {name} {share:.0%} of the time"
            if part["cameras_class_log_odds"] > 1:
                reason += f", and the camera takes it for a {better} too"
            reason += "."
        return Draft.on(boxes, reason, Edits.change(boxes, label=better), explains=track, excuses=track[:0])


def _metres(size: NDArrayFloat) -> str:
    return " x ".join(f"{side:.1f}" for side in size) + " m"
