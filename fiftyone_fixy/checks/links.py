"""How well one label continues another, and where the user's own links are worth a second thought."""

import numpy as np

from ..estimate import label_tracks
from ..estimate.spread import log_student
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, ground_position, nearby_pairs
from ..scene import NONE, TrackedScene
from ..tracking.ego import DRIFT_MPS
from ..tracking.linking import gap_cost, reachable_pairs
from ..tracking.motion import UNKNOWN_VARIANCE, Ends, link_evidence

PRIOR_JITTER = np.array([0.08, 0.03])  # of a label's centre in metres, and of its log size

_LONGEST_BREAK_S = 1.5  # after longer out of sight, a new id is no mistake
_LEAST_JITTER_M = 0.05
_LOOK_BACK_S = 0.3  # for a label's velocity
_WILDEST_STEP = -7.5  # log odds: a wilder one is no surer a sign, as boxes get misplaced too
_WILDEST_LEAP = -12.0  # the same where the labels carry on from the new place, and never come back
_LEAP_M = 2.0  # beyond its own length, from where it was heading
_SUREST_SIZE = 4.0  # log odds: objects of one class may share a preset size
_LEAST_SIZE_JITTER = 0.002
_CARRIED_SHARE = 0.8  # of tracks whose size is carried over from frame to frame
_REDRAWN_SPREAD = 0.09  # of the log size of a box drawn anew
_ONE_CHAIN, _TWO_CHAINS = 1.0, -1.5  # log odds of a link that the detector makes too, or does not
_ASTRAY_M = 0.15  # beyond the jitter: a step worth a second thought
_SEARCH_RADIUS_M = 3.0


class LabelLinks:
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

    def evidence(self, tail: NDArrayInt, head: NDArrayInt) -> NDArrayFloat:
        """Log odds that each head continues its tail."""
        return self.by_motion(tail, head) + self.by_size(tail, head) + self.by_detector(tail, head)

    def by_motion(
        self, tail: NDArrayInt, head: NDArrayInt, by_id: NDArrayBool | bool = False
    ) -> NDArrayFloat:
        """Where the two share an id, a gap between them is the vendor's doing, and counts for nothing."""
        gap = np.where(by_id, 0, gap_cost(self.frame[head] - self.frame[tail] - 1))
        motion = link_evidence(self.tails.take(tail), self.heads.take(head), self.drift_mps) - gap
        return np.maximum(motion, np.where(by_id, _WILDEST_LEAP, _WILDEST_STEP))

    def by_size(self, tail: NDArrayInt, head: NDArrayInt) -> NDArrayFloat:
        """A size carried over says as much as the labels are steady; one drawn anew says little."""
        resized = self.heads.log_size[head] - self.tails.log_size[tail]
        carried, drawn = (
            log_student(resized, np.array(s)).sum(axis=1)
            for s in (self.jitter[1] + _LEAST_SIZE_JITTER, _REDRAWN_SPREAD)
        )
        size = np.logaddexp(carried - drawn + np.log(_CARRIED_SHARE), np.log1p(-_CARRIED_SHARE))
        return size.clip(max=_SUREST_SIZE)

    def by_detector(self, tail: NDArrayInt, head: NDArrayInt) -> NDArrayFloat:
        seen = self.scene.partner[self.rows[tail]], self.scene.partner[self.rows[head]]
        one_chain = self.scene.chain[seen[0]] == self.scene.chain[seen[1]]
        return ((seen[0] != NONE) & (seen[1] != NONE)) * np.where(one_chain, _ONE_CHAIN, _TWO_CHAINS)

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
