"""One object under two ids, two under one, or two that trade: the labels link up better another way."""

from collections.abc import Callable, Sequence

import numpy as np

from ..geometry import NDArrayFloat, NDArrayInt, ground_position, nearby_pairs
from ..loa import Groups, LogScore, Observations, Rule
from ..scene import NO_IDENTITY, NONE, TrackedScene
from ..tracking.ego import DRIFT_MPS
from ..tracking.linking import gap_cost, reachable_pairs
from ..tracking.motion import UNKNOWN_VARIANCE, Ends, link_evidence
from .check import Check, Stage, fact
from .drafts import Draft, Edits
from .label_tracks import label_tracks
from .registry import register
from .spread import log_student

_MOTION, _SIZE, _DETECTOR = range(3)
_LONGEST_BREAK_S = 1.5  # after longer out of sight, a new id is no mistake
_PRIOR_JITTER = np.array([0.08, 0.03])  # of a label's centre in metres, and of its log size
_LEAST_JITTER_M = 0.05
_LOOK_BACK_S = 0.3  # for a label's velocity
_WILDEST_STEP = -7.5  # log odds: a wilder one is no surer a sign, as boxes get misplaced too
_WILDEST_LEAP = -12.0  # the same where the labels carry on from the new place, and never come back
_SUREST_REUSE = 4.0  # log odds, before the rate of switches
_LEAP_M = 2.0  # beyond its own length, from where it was heading
_SUREST_SIZE = 4.0  # log odds: objects of one class may share a preset size
_LEAST_SIZE_JITTER = 0.002
_JITTER_QUANTILE, _JITTER_SPREADS = 0.7, (3.8, 1.5)  # that quantile of a kink and of a step, in sigmas
_PRIOR_STEPS = 10  # what the prior jitter is worth
_CARRIED_SHARE = 0.8  # of tracks whose size is carried over from frame to frame
_REDRAWN_SPREAD = 0.09  # of the log size of a box drawn anew
_ONE_CHAIN, _TWO_CHAINS = 1.0, -1.5  # log odds of a link that the detector makes too, or does not
_ONE_SIDED = -2.0  # log odds of an id that passes on, against two that trade or one that breaks
_ASTRAY_M = 0.15  # beyond the jitter: a step worth a second thought
_SEARCH_RADIUS_M = 3.0


class _Labels:
    """Labels in track order, each as the end of what came before it and as the start of what follows."""

    def __init__(self, scene: TrackedScene, jitter: NDArrayFloat) -> None:
        self.scene, self.jitter, self.tracks = scene, jitter, label_tracks(scene)
        self.rows = rows = self.tracks.boxes.rows
        self.frame = (np.cumsum(scene.labelled) - 1)[scene.frame[rows]]
        self.continues = np.diff(self.tracks.group, append=-1) == 0
        self.continued = np.roll(self.continues, 1)
        self.drift_mps = DRIFT_MPS * (scene.scene.frames.world_from_frame is None)
        boxes = Ends.of_boxes(scene.world[rows], scene.time_s[rows], scene.class_index[rows])
        boxes = boxes._replace(position_variance=np.full(len(rows), jitter[0] ** 2 + _LEAST_JITTER_M**2))
        self.tails, self.heads = self._looking(boxes, -1), self._looking(boxes, +1)

    def _looking(self, boxes: Ends, direction: int) -> Ends:
        """With the velocity and size of the few boxes to one side."""
        slot, tracks = np.arange(len(self.rows)), self.tracks
        first, last = tracks.starts[tracks.group], (tracks.starts + tracks.count - 1)[tracks.group]
        other = np.clip(slot + direction * max(round(_LOOK_BACK_S / self.scene.step_s), 1), first, last)
        dt = np.where(other == slot, np.inf, boxes.time_s[other] - boxes.time_s)
        return boxes._replace(
            velocity=(boxes.position[other] - boxes.position) / dt,
            velocity_variance=np.where(other == slot, UNKNOWN_VARIANCE, 2 * boxes.position_variance / dt**2),
            log_size=boxes.log_size[np.clip(slot + direction * np.arange(3)[:, None], first, last)].mean(0),
        )

    def evidence(self, tail: NDArrayInt, head: NDArrayInt, by_id: bool = False) -> NDArrayFloat:
        """(pairs, 3) log odds that the head continues the tail: by motion, by size and by the detector.

        Where the two share an id, a gap between them is the vendor's doing, and counts for nothing here.
        """
        before, after = self.tails.take(tail), self.heads.take(head)
        skipped = self.frame[head] - self.frame[tail] - 1
        motion = link_evidence(before, after, self.drift_mps) - gap_cost(skipped) * (not by_id)
        # A size carried over is as telling as the labels are steady; one drawn anew says little.
        resized = after.log_size - before.log_size
        carried, drawn = (
            log_student(resized, np.array(s)).sum(axis=1)
            for s in (self.jitter[1] + _LEAST_SIZE_JITTER, _REDRAWN_SPREAD)
        )
        size = np.logaddexp(carried - drawn + np.log(_CARRIED_SHARE), np.log1p(-_CARRIED_SHARE)).clip(
            max=_SUREST_SIZE
        )
        seen = self.scene.partner[self.rows[tail]], self.scene.partner[self.rows[head]]
        one_chain = self.scene.chain[seen[0]] == self.scene.chain[seen[1]]
        detector = np.where(
            (seen[0] != NONE) & (seen[1] != NONE), np.where(one_chain, _ONE_CHAIN, _TWO_CHAINS), 0.0
        )
        return np.column_stack([motion.clip(_WILDEST_LEAP if by_id else _WILDEST_STEP), size, detector])

    def crossings(self) -> tuple[NDArrayInt, NDArrayInt]:
        """Pairs of a tail and another track's head that it may lead to."""
        time_s = self.scene.frame_time_s[self.scene.labelled]
        tails, heads = np.flatnonzero(~self.continues), np.flatnonzero(~self.continued)
        sides = self.tails.take(tails), self.frame[tails], self.heads.take(heads), self.frame[heads], time_s
        most = int(np.clip(_LONGEST_BREAK_S / np.median(np.diff(time_s)), 2, 30))
        found = [reachable_pairs(*sides, frames) for frames in (1, most)]
        pairs: list[tuple[NDArrayInt, NDArrayInt]] = [(tails[i], heads[j]) for i, j in found]
        step_s = np.append(np.diff(time_s), 0)[self.frame]
        expected = self.tails.position + self.tails.velocity * step_s
        # In the middle of a track, only a step that went astray is worth a second thought.
        astray = self.continues & (
            np.abs(np.roll(self.heads.position, -1) - expected) > _ASTRAY_M + 2 * self.jitter[0]
        )
        origin = np.flatnonzero(astray | ~self.continues)
        i, j = nearby_pairs(
            expected[origin], self.frame[origin] + 1, self.heads.position, self.frame, _SEARCH_RADIUS_M
        )
        pairs.append((origin[i], j))
        back = np.flatnonzero(np.roll(astray, 1))
        came_from = self.heads.position[back] - self.heads.velocity[back] * step_s[back - 1]
        j, i = nearby_pairs(
            came_from, self.frame[back] - 1, self.tails.position, self.frame, _SEARCH_RADIUS_M
        )
        pairs.append((i, back[j]))
        keys = np.unique(np.concatenate([tail * len(self.rows) + head for tail, head in pairs]))
        tail, head = np.divmod(keys, len(self.rows))
        apart = self.tracks.group[tail] != self.tracks.group[head]
        return tail[apart], head[apart]

    def breaks(self) -> NDArrayInt:
        """Labels after which their id is long away, or leaps clear of its path once and for all."""
        tail = np.flatnonzero(self.continues & self.continued & np.roll(self.continues, -1))
        rows, away_s = self.rows, np.diff(self.tails.time_s)[tail]
        strayed_m = np.abs(
            self.heads.position[tail + 1] - self.tails.position[tail] - self.tails.velocity[tail] * away_s
        )
        # A bad pose moves a box over the ground only.
        step_m = np.abs(np.diff(ground_position(self.scene.shape[rows])))[tail]
        leaps = np.minimum(strayed_m, step_m) > _LEAP_M + self.tracks.boxes.length[tail]
        track, skips = self.tracks.group[tail], np.diff(self.frame)[tail] > 1
        returns = np.bincount(track, leaps & ~skips, len(self.tracks))[track] > 1
        return tail[np.where(skips, leaps | (away_s > _LONGEST_BREAK_S), leaps & ~returns)]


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
    return Draft.on(later, reason, Edits.change(later), clarity=-1.0 * later.frame, explains=track)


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
        wobbles = [np.tile(_PRIOR_JITTER, (_PRIOR_STEPS, 1))]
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
        labels = _Labels(scene, self.learned)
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

        rows, given = labels.rows, scene.scene.boxes.identity[labels.rows] != NO_IDENTITY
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
        tangled = len(strayed) or len(earlier)
        explains = np.concatenate([old, new]) if tangled else np.array([tail, head])
        clarity = -1.0 * scene.frame[rows] + 0.5 * (rows == head)
        return Draft.on(
            Observations(scene, rows), reason, *edits, label=label, clarity=clarity, explains=explains
        )
