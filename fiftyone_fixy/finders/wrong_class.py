"""The wrong class, on a whole track or on part of it."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from ..geometry import Array
from ..loa import Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .chains import travel_speed
from .finder import Draft, Edits, Finder, frames_phrase, nearness
from .norms import Norms, median_log_size

_SIZE_DEGREES = 6.0
_SPEEDS_MPS = (0.5, 3.0, 8.0)


def _parts(scene: TrackedScene, usable_only: bool = False) -> Groups:
    """Each track's labels of each class."""
    rows = np.flatnonzero(scene.human & scene.usable if usable_only else scene.human)
    return Groups.of(scene, rows, scene.track[rows] * (len(scene.classes) + 1) + scene.class_index[rows])


def _votes(parts: Groups, classes: int) -> Array:
    """(parts, classes + 1): the shares in which the detector calls each part each class, or misses it."""
    scene, rows = parts.boxes.scene, parts.boxes.rows
    partner = scene.partner[rows]
    found = partner != NONE
    votes = np.zeros((len(parts), classes + 1))
    weight = 0.3 + np.nan_to_num(scene.rank[partner[found]], nan=0.7)
    np.add.at(votes, (parts.group[found], scene.class_index[partner[found]]), weight)
    looked = np.minimum(parts.sum(scene.predicted[parts.boxes.frame]), 20)
    votes[:, -1] = (0.25 * looked - votes.sum(axis=1)).clip(0) * 2
    return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-9)


def _paces(parts: Groups) -> Array:
    """(parts, paces), one-hot; all zero for a part too brief to tell."""
    pace = np.eye(len(_SPEEDS_MPS) + 1)[np.searchsorted(_SPEEDS_MPS, travel_speed(parts))]
    return (
        pace
        * ((parts.duration_s >= 0.9) & (parts.boxes.scene.scene.frames.world_from_frame is not None))[:, None]
    )


def _log_likelihood(shares: Array, counts: Array, prior: Array, given: Array) -> Array:
    """(parts, classes) for categorical evidence. Each part is first taken out of its own class's counts."""
    table = counts + prior
    likelihood = shares @ np.log(table / table.sum(axis=1, keepdims=True)).T
    own = (counts[given] - shares).clip(0) + prior[given]
    likelihood[np.arange(len(given)), given] = (shares * np.log(own / own.sum(axis=1, keepdims=True))).sum(
        axis=1
    )
    return likelihood


def _size_likelihood(log_size: Array, norms: Norms, given: Array) -> Array:
    sizes, tracks = norms.label_sizes, norms.label_tracks
    misfit = np.square((log_size[:, None] - sizes.centre) / sizes.scale).sum(axis=2)
    likelihood = -np.log(sizes.scale).sum(axis=1) - (_SIZE_DEGREES + 3) / 2 * np.log1p(misfit / _SIZE_DEGREES)
    # A class's size means little when the suspect is one of the very few that define it.
    anything = 0.0
    part = np.arange(len(given))
    doubt = 1 / tracks[given].clip(1) ** 2
    with np.errstate(divide="ignore"):
        likelihood[part, given] = np.logaddexp(
            np.log1p(-doubt) + likelihood[part, given], np.log(doubt) + anything
        )
    return likelihood


def _fact(name: str) -> TrackFeature:
    return TrackFeature(lambda parts: parts[name], name=name.replace("_", " "), distribution=LogScore())


class WrongClass(Finder):
    name = kind = "wrong_class"
    learning = "rate"
    rule = Rule(
        [
            _fact(name)
            for name in (
                "size",
                "detector's_class",
                "speed",
                "how_common_the_classes_are",
                "rest_of_the_track",
            )
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene], norms: Norms) -> dict[str, Array]:
        """For each label class, what the detector calls it and how fast it goes."""
        count = norms.class_count
        votes, paces = np.zeros((count, count + 1)), np.zeros((count, len(_SPEEDS_MPS) + 1))
        for scene in scenes:
            parts = _parts(scene, usable_only=True)
            # What is plainly the size of another class is left out, lest mistakes vouch for each other.
            size = _size_likelihood(median_log_size(parts), norms, parts.class_index)
            fits = (
                size[np.arange(len(parts)), parts.class_index]
                > size[:, norms.label_tracks > 2].max(axis=1, initial=-99) - 5
            )
            np.add.at(votes, parts.class_index, _votes(parts, count) * fits[:, None])
            np.add.at(paces, parts.class_index, _paces(parts) * fits[:, None])
        return {"votes": votes, "paces": paces}

    def candidates(self, scene: TrackedScene, norms: Norms, learned: dict[str, Array]) -> Groups:
        parts = _parts(scene)
        given, each, count = parts.class_index, np.arange(len(parts)), norms.class_count
        votes, log_size = _votes(parts, count), median_log_size(parts)
        expected = np.column_stack(
            [0.05 + 1.5 * norms.calibration.stands_for.T * norms.detected[:, None], np.full(count, 0.7)]
        )
        evidence = {
            "size": _size_likelihood(log_size, norms, given),
            "detector's_class": _log_likelihood(votes, learned["votes"], expected, given),
            "speed": _log_likelihood(
                _paces(parts), learned["paces"], np.full(learned["paces"].shape, 0.5), given
            ),
        }
        # Any other class may be the true one, the common ones more often; the slip may land on any class.
        in_use = (norms.label_tracks > 0) & (np.arange(count) < count - 1)
        common = np.tile(np.where(in_use, np.log(norms.label_tracks + 1.0), -np.inf), (len(parts), 1))
        common[each, given] = np.log(norms.label_tracks[given] + 1.0)
        slip = 0.5 / max(in_use.sum() - 1, 1) + 0.5 * norms.label_tracks[given] / max(
            norms.label_tracks.sum(), 1
        )
        common[each, given] -= np.log(slip)
        evidence["how_common_the_classes_are"] = common

        # A track has one class, so where it changes, every part but the likeliest is wrong.
        track = np.unique(scene.track[parts.first(parts.boxes.rows)], return_inverse=True)[1]
        mixed = np.bincount(track)[track] > 1
        joint = evidence["size"] + evidence["detector's_class"] + evidence["speed"]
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
            facts["how_common_the_classes_are"] += (
                np.nan_to_num(logsumexp(others, axis=1) - others[each, better]) * ~mixed
            )
        so_far = sum(facts.values())
        facts["rest_of_the_track"] = np.where(mixed, 8 - np.minimum(so_far, 0), 0.0)
        suspect = (better != given) & (mixed | (in_use[better] & (given < count - 1)))
        return parts.knowing(
            **facts, suspect=suspect, better=better, mixed=mixed, votes=votes, log_size=log_size
        )

    def draft(self, candidates: Groups, position: int, norms: Norms) -> Draft:
        part = candidates.one(position)
        scene, rows, boxes = part.boxes.scene, part.boxes.rows, part.boxes
        label, track = str(part.label), np.flatnonzero(scene.human & (scene.track == scene.track[rows[0]]))
        if part["mixed"]:
            rest = track[scene.class_index[track] == part["better"]]
            better = scene.class_name(rest[0])
            reason = f"Labelled {label} in {frames_phrase(boxes.frame)}, but {better} in {len(rest)} other frames of this track."
        else:
            better = norms.class_name(int(part["better"]))
            size, usual = np.exp(part["log_size"]), np.exp(norms.label_sizes.centre[part.class_index])
            reason = f"Labelled {label}, but at {_metres(size)} it looks like a {better}"
            reason += (
                f" (a usual {label} is {_metres(usual)})" if norms.label_tracks[part.class_index] > 2 else ""
            )
            called = int(part["votes"][:-2].argmax())
            if part["detector's_class"] > 0.5 and part["votes"][called] > 0.3:
                reason += f", and the detector calls it {norms.class_name(called)} {part['votes'][called]:.0%} of the time"
            reason += "."
        edits = (Edits("change", boxes.frame, boxes.shape, [better] * len(rows), rows),)
        return Draft.on_boxes(scene, rows, nearness(scene, rows), reason, label, explains=track, edits=edits)


def _metres(size: Array) -> str:
    return " x ".join(f"{side:.1f}" for side in size) + " m"
