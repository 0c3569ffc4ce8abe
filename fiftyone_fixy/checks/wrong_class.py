"""The wrong class, on a whole track or on part of it."""

import numpy as np
from scipy.special import logsumexp

from ..geometry import Array
from ..loa import Groups, LogScore, PriorCurve, Rule
from ..scene import TrackedScene
from .check import Check, Stage, fact
from .classes import ClassTraits, class_parts
from .drafts import Draft, Edits, counted, frames_phrase
from .registry import register

_CONFUSION = "how_often_the_two_are_confused"
_MISFIT = "misfit_to_the_other_class"
_CHANGE_LOG_ODDS = 5.0


@register
class WrongClass(Check):
    kind = "wrong_class"
    stage = Stage.CLASS
    rule = Rule(
        [
            fact("size", "size", "log odds", LogScore()),
            fact("detectors_class", "detector's class", "log odds", LogScore()),
            fact("speed", "speed", "log odds", LogScore()),
            fact(_CONFUSION, "how often the two are confused", "log odds", LogScore()),
            fact("rest_of_the_track", "rest of the track", "log odds", LogScore()),
            # Something that fits neither class may be of neither, or have a bad box.
            fact(_MISFIT, "misfit to the other class", "spreads", PriorCurve((3, 0), (6, -6))),
        ]
    )

    def candidates(self, scene: TrackedScene) -> Groups:
        parts = class_parts(scene)
        traits = ClassTraits.of(parts)
        given, each, count = traits.given, np.arange(len(parts)), self.norms.class_count
        evidence = self.norms.classes.evidence(traits)
        common = evidence[_CONFUSION]

        # A track has one class, so where it changes, every part but the likeliest is wrong.
        track = np.unique(scene.track[parts.first(parts.boxes.rows)], return_inverse=True)[1]
        mixed = np.bincount(track)[track] > 1
        joint = evidence["size"] + evidence["detectors_class"] + evidence["speed"]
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
        facts[_MISFIT] = np.where(
            mixed, np.nan, np.sqrt(self.norms.classes.misfit(traits.log_size)[each, better])
        )
        suspect = (better != given) & (
            mixed | ((self.norms.label_tracks[better] > 0) & (self.norms.label_tracks[given] > 0))
        )
        return parts.knowing(
            **facts, suspect=suspect, better=better, mixed=mixed, votes=traits.votes, log_size=traits.log_size
        )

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
            if part["detectors_class"] > 0.5 and part["votes"][called] > 0.3:
                name, share = self.norms.class_name(called), part["votes"][called]
                reason += f", and the detector calls it {name} {share:.0%} of the time"
            reason += "."
        return Draft.on(boxes, reason, Edits.change(boxes, label=better), explains=track)


def _metres(size: Array) -> str:
    return " x ".join(f"{side:.1f}" for side in size) + " m"
