"""The wrong class, on a whole track or on part of it."""

import numpy as np
from scipy.special import logsumexp

from ..geometry import Array
from ..loa import Groups, Rule
from ..scene import TrackedScene
from .classes import Looks, class_parts
from .finder import Draft, Edits, Finder, counted, fact_as_log_odds, frames_phrase, nearness
from .norms import Norms

_CONFUSION = "how often the two are confused"
_MISFIT = "misfit to the other class"
_CHANGE_LOG_ODDS = 5.0


class WrongClass(Finder):
    name = kind = "wrong_class"
    rule = Rule(
        [
            *map(fact_as_log_odds, ("size", "detector's class", "speed", _CONFUSION, "rest of the track")),
            # Something that fits neither class may be of neither, or have a bad box.
            fact_as_log_odds(_MISFIT, "", (3, 0), (6, -6)),
        ]
    )

    def candidates(self, scene: TrackedScene, norms: Norms, learned: None) -> Groups:
        parts = class_parts(scene)
        looks = Looks.of(parts)
        given, each, count = looks.given, np.arange(len(parts)), norms.class_count
        evidence = norms.classes.evidence(looks)
        common = evidence[_CONFUSION]

        # A track has one class, so where it changes, every part but the likeliest is wrong.
        track = np.unique(scene.track[parts.first(parts.boxes.rows)], return_inverse=True)[1]
        mixed = np.bincount(track)[track] > 1
        joint = evidence["size"] + evidence["detector's class"] + evidence["speed"]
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
        facts["rest of the track"] = np.where(mixed, _CHANGE_LOG_ODDS - np.minimum(so_far, 0), 0.0)
        facts[_MISFIT] = np.where(mixed, np.nan, np.sqrt(norms.classes.misfit(looks.log_size)[each, better]))
        suspect = (better != given) & (
            mixed | ((norms.label_tracks[better] > 0) & (norms.label_tracks[given] > 0))
        )
        return parts.knowing(
            **facts, suspect=suspect, better=better, mixed=mixed, votes=looks.votes, log_size=looks.log_size
        )

    def draft(self, candidates: Groups, position: int, norms: Norms) -> Draft:
        part = candidates.one(position)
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
            better = norms.class_name(int(part["better"]))
            size, usual = np.exp(part["log_size"]), np.exp(norms.classes.log_size[part.class_index])
            reason = f"Labelled {label}, but at {_metres(size)} it looks like a {better}"
            reason += (
                f" (a usual {label} is {_metres(usual)})" if norms.label_tracks[part.class_index] > 2 else ""
            )
            called = int(part["votes"][:-2].argmax())
            if part["detector's class"] > 0.5 and part["votes"][called] > 0.3:
                name, share = norms.class_name(called), part["votes"][called]
                reason += f", and the detector calls it {name} {share:.0%} of the time"
            reason += "."
        edits = (Edits("change", boxes.frame, boxes.shape, [better] * len(rows), rows),)
        return Draft.on_boxes(scene, rows, nearness(scene, rows), reason, label, explains=track, edits=edits)


def _metres(size: Array) -> str:
    return " x ".join(f"{side:.1f}" for side in size) + " m"
