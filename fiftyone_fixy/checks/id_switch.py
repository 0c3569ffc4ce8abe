"""One object under two ids, two under one, or two that trade: the labels link up better another way."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..estimate import label_tracks
from ..geometry import NDArrayFloat, NDArrayInt, sum_by
from ..loa import Groups, LogScore, Observations, Rule
from ..scene import NONE, TrackedScene
from .check import Check, Stage, fact
from .drafts import Draft, Edits
from .links import PRIOR_JITTER, LabelLinks
from .registry import register

_SUREST_REUSE = 4.0  # log odds, before the rate of switches
_JITTER_QUANTILE, _JITTER_SPREADS = 0.7, (3.8, 1.5)  # that quantile of a bend and of a step, in sigmas
_PRIOR_STEPS = 10  # what the prior jitter is worth
_ONE_SIDED = -2.0  # log odds of an id that passes on, against two that trade or one that breaks


def _gain(links: Groups, judge: Callable[[NDArrayInt, NDArrayInt], NDArrayFloat]) -> NDArrayFloat:
    """How much better the labels link up the other way: the links that are made, less those that are cut."""
    candidate, link = np.nonzero(links["made"])
    log_odds = judge(links["tails"][candidate, link], links["heads"][candidate, link])
    return sum_by(candidate, links["made"][candidate, link] * log_odds, len(links))


def _by_motion(links: Groups) -> NDArrayFloat:
    by_id = np.repeat(links["reused"], np.count_nonzero(links["made"], axis=1))
    return _gain(links, partial(links.learned.by_motion, by_id=by_id))


def _by_size(links: Groups) -> NDArrayFloat:
    return _gain(links, links.learned.by_size)


def _by_detector(links: Groups) -> NDArrayFloat:
    return _gain(links, links.learned.by_detector)


def _rarity(links: Groups) -> NDArrayFloat:
    """Of a switch in just this frame of the track."""
    return _ONE_SIDED * links["one_sided"] - np.log(links["rarity_of_a_switch_in_any_one_frame"])


def _recycled(links: Groups) -> NDArrayFloat:
    """Some teams recycle ids by design, so an auditor is never sure to confirm it."""
    evidence = _by_motion(links) + _by_size(links) + _by_detector(links) + _rarity(links)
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
            fact("motion", "distance from the path that it takes up", "m", LogScore(_by_motion)),
            fact("size", "change in size from that track", "%", LogScore(_by_size)),
            fact("detectors_track", "detector's tracks that link the two", "", LogScore(_by_detector)),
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
        # An id may also be used again, for an object that has nothing to do with any other track.
        broken = labels.breaks()
        reused = np.arange(len(tail) + len(broken)) >= len(tail)
        tail, head = np.append(tail, broken), np.append(head, broken + 1)
        after_a_gap = reused & (labels.frame[head] - labels.frame[tail] > 1)

        # Linking the two cuts the links that they have now, and may leave two others to be linked.
        goes_on, came = labels.continues[tail] & ~reused, labels.continued[head] & ~reused
        traded = goes_on & came
        traded[traded] = labels.frame[head[traded] - 1] < labels.frame[tail[traded] + 1]
        traded[traded] = labels.evidence(head[traded] - 1, tail[traded] + 1) > 0
        by_detector = labels.by_detector(tail, head)
        one_object = labels.by_motion(tail, head, reused) + labels.by_size(tail, head) + by_detector > 0

        rows, given = labels.rows, scene.columns["tracked_by_id"][labels.rows]
        links = Groups.of(scene, np.concatenate([rows[tail], rows[head]]), np.tile(np.arange(len(tail)), 2))
        before, after = labels.tails.take(tail), labels.heads.take(head)
        usual_frames = labels.tracks.count.mean() if len(rows) else 1
        return links.judged_by(labels).knowing(
            suspect=(one_object != reused) & given[tail] & given[head],
            tails=np.column_stack([tail, tail, head - 1, head - 1]),
            heads=np.column_stack([head, tail + 1, head, tail + 1]),
            made=np.column_stack([np.where(reused, -1, 1), -1 * goes_on, -1 * came, traded]),
            traded=traded,
            one_sided=(goes_on | came) & ~traded,
            reused=reused,
            unused_s=np.where(reused, links.duration_s, np.nan),
            motion=np.abs(
                after.position - before.position - before.velocity * (after.time_s - before.time_s)
            ),
            size=100 * np.abs(np.expm1(after.log_size - before.log_size)).max(axis=1),
            detectors_track=1.0 * (by_detector > 0),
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
