"""One object under two ids, two under one, or two that trade: the labels link up better another way."""

from collections.abc import Callable, Sequence

import numpy as np

from ..geometry import NDArrayFloat
from ..loa import Groups, LogScore, Observations, Rule
from ..scene import NONE, TrackedScene
from .check import Check, Stage, fact
from .drafts import Draft, Edits
from .label_tracks import label_tracks
from .links import PRIOR_JITTER, LabelLinks
from .registry import register

_MOTION, _SIZE, _DETECTOR = range(3)
_SUREST_REUSE = 4.0  # log odds, before the rate of switches
_JITTER_QUANTILE, _JITTER_SPREADS = 0.7, (3.8, 1.5)  # that quantile of a kink and of a step, in sigmas
_PRIOR_STEPS = 10  # what the prior jitter is worth
_ONE_SIDED = -2.0  # log odds of an id that passes on, against two that trade or one that breaks


def _gain(witness: int) -> Callable[[Groups], NDArrayFloat]:
    """How much better the labels would link up the other way, by one witness."""
    return lambda links: links["gain"][:, witness]


def _rarity(links: Groups) -> NDArrayFloat:
    """Of a switch in just this frame of the track."""
    return _ONE_SIDED * links["one_sided"] - np.log(links["rarity_of_a_switch_in_any_one_frame"])


def _recycled(links: Groups) -> NDArrayFloat:
    """Some teams recycle ids by design, so an auditor is never sure to confirm it."""
    evidence = links["gain"].sum(axis=1) + _rarity(links)
    return np.where(links["reused"], np.minimum(_SUREST_REUSE - evidence, 0), np.nan)


def _reuse(link: Groups) -> Draft:
    scene, (tail, head) = link.boxes.scene, link.boxes.rows
    track = scene.labels_of(head)
    later = Observations(scene, track[track >= head])
    apart_m = np.linalg.norm(scene.world[head, :2] - scene.world[tail, :2])
    reason = (
        f"This {scene.class_name(head)} takes over the id of another object at frame {scene.frame[head]}, "
        f"{link.duration_s:.1f} s after that one's last label and {apart_m:.0f} m from it."
    )
    # A change that alters nothing and names no id gives the boxes a new one.
    edits = Edits.change(later)
    return Draft.on(later, reason, edits, clarity=-1.0 * later.frame, explains=track, excuses=link.boxes.rows)


@register
class IdSwitch(Check):
    kind = "id_switch"
    learning = "rate"
    stage = Stage.IDENTITY
    learned: NDArrayFloat
    rule = Rule(
        [
            fact("motion", "distance from the path that it takes up", "m", LogScore(_gain(_MOTION))),
            fact("size", "change in size from that track", "%", LogScore(_gain(_SIZE))),
            fact("detectors_track", "the detector links the two (1 or 0)", "", LogScore(_gain(_DETECTOR))),
            fact("rarity_of_a_switch_in_any_one_frame", "usual track length", "frames", LogScore(_rarity)),
            fact("unused_s", "its id was free for", "s", LogScore(_recycled)),
        ]
    )

    def learn(self, scenes: Sequence[TrackedScene]) -> NDArrayFloat:
        """The labels' jitter in position and in size."""
        wobbles = [np.tile(PRIOR_JITTER, (_PRIOR_STEPS, 1))]
        for scene in scenes:
            tracks = label_tracks(scene, usable_only=True)
            boxes, inner = tracks.boxes, tracks.group[2:] == tracks.group[:-2]
            with np.errstate(divide="ignore", invalid="ignore"):
                bend = (
                    np.diff(np.diff(boxes.world_position) / np.diff(boxes.time_s)) * np.diff(boxes.time_s)[1:]
                )
            resized = np.diff(np.log(boxes.length))[1:]
            wobbles.append(np.abs(np.column_stack([bend, resized]))[inner] / _JITTER_SPREADS)
        return np.quantile(np.concatenate(wobbles), _JITTER_QUANTILE, axis=0)

    def candidates(self, scene: TrackedScene) -> Groups:
        labels = LabelLinks(scene, self.learned)
        linked = scene.scene.sequential and len(labels.rows) and scene.labelled.sum() > 1
        tail, head = labels.crossings() if linked else np.zeros((2, 0), int)
        goes_on, came = labels.continues[tail], labels.continued[head]
        # The gain from linking the two, less the links that this breaks, plus one between the leftovers.
        direct = labels.evidence(tail, head)
        gain = direct.copy()
        gain[goes_on] -= labels.evidence(tail[goes_on], tail[goes_on] + 1)
        gain[came] -= labels.evidence(head[came] - 1, head[came])
        both = goes_on & came
        both[both] = labels.frame[head[both] - 1] < labels.frame[tail[both] + 1]
        other_way = labels.evidence(head[both] - 1, tail[both] + 1)
        traded = np.zeros(len(tail), bool)
        traded[both] = other_way.sum(axis=1) > 0
        gain[traded] += other_way[traded[both]]

        # An id may also be used again, for an object that has nothing to do with any other track.
        broken = labels.breaks()
        own, reused = (
            labels.evidence(broken, broken + 1, by_id=True),
            np.arange(len(tail) + len(broken)) >= len(tail),
        )
        tail, head = np.append(tail, broken), np.append(head, broken + 1)
        direct, gain = np.vstack([direct, own]), np.vstack([gain, -own])
        traded, one_sided = (
            np.append(flags, np.zeros(len(broken), bool)) for flags in (traded, (goes_on | came) & ~traded)
        )
        after_a_gap = reused & (labels.frame[head] - labels.frame[tail] > 1)

        rows, given = labels.rows, scene.columns["tracked_by_id"][labels.rows]
        links = Groups.of(scene, np.concatenate([rows[tail], rows[head]]), np.tile(np.arange(len(tail)), 2))
        before, after = labels.tails.take(tail), labels.heads.take(head)
        usual_frames = labels.tracks.count.mean() if len(rows) else 1
        return links.knowing(
            suspect=((direct.sum(axis=1) > 0) != reused) & given[tail] & given[head],
            gain=gain,
            traded=traded,
            one_sided=one_sided,
            reused=reused,
            unused_s=np.where(reused, links.duration_s, np.nan),
            motion=np.abs(
                after.position - before.position - before.velocity * (after.time_s - before.time_s)
            ),
            size=100 * np.abs(np.expm1(after.log_size - before.log_size)).max(axis=1),
            detectors_track=1.0 * (direct[:, _DETECTOR] > 0),
            rarity_of_a_switch_in_any_one_frame=np.where(after_a_gap, 1.0, usual_frames),
        )

    def draft(self, link: Groups) -> Draft:
        scene, (tail, head) = link.boxes.scene, link.boxes.rows
        if link["reused"]:
            return _reuse(link)
        old, new = (scene.labels_of(row) for row in (tail, head))
        frame, label = scene.frame[head], scene.class_name(tail)
        rows, strayed = new[scene.frame[new] >= frame], old[scene.frame[old] >= frame]
        earlier = new[scene.frame[new] < frame]

        edits = [Edits.change(Observations(scene, rows), label=label, identity_from=tail)]
        step_m = np.linalg.norm(scene.world[head, :2] - scene.world[tail, :2])
        if len(strayed):
            jump_m = np.linalg.norm(scene.world[strayed[0], :2] - scene.world[tail, :2])
            what = (
                "Two objects trade ids" if link["traded"] else f"This {label}'s id passes to another object"
            )
            reason = (
                f"{what} at frame {frame}: the id jumps {jump_m:.1f} m while its object moves {step_m:.1f} m."
            )
            # With no id to hand back, a change that names none gives the strayed boxes a new one.
            back, name = (earlier[-1], scene.class_name(earlier[-1])) if len(earlier) else (NONE, None)
            edits.append(Edits.change(Observations(scene, strayed), label=name, identity_from=back))
            rows = np.concatenate([rows, strayed])
        else:
            wait_s = scene.time_s[head] - scene.time_s[tail]
            reason = (
                f"This {label} changes id at frame {frame}: one track ends and, {wait_s:.1f} s later and "
                f"{step_m:.1f} m on, another takes up its path."
            )
        if (drawn := scene.class_name(head)) != label:
            reason += f" Its class changes with the id, from {label} to {drawn}."
        tangled = len(strayed) or len(earlier)
        explains = np.concatenate([old, new]) if tangled else np.array([tail, head])
        clarity = -1.0 * scene.frame[rows] + 0.5 * (rows == head)
        more = {"explains": explains, "excuses": np.concatenate([link.boxes.rows, strayed[:1], earlier[-1:]])}
        return Draft.on(Observations(scene, rows), reason, *edits, label=label, clarity=clarity, **more)
