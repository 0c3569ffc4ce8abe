"""From a scene's boxes to its bundles and tracks."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..geometry import LENGTH, NDArrayBool, NDArrayFloat, NDArrayInt, ground_position, transform_boxes
from ..scene import NO_IDENTITY, NONE, Scene, TrackedScene
from ..scene.counts import AuditCount
from .articulated import cut_like, parts_of_wholes
from .bundlers import BoxBatch, Bundler, are_stacked, bundler_pairs, overlapping_pairs
from .calibration import Calibration
from .coverage import covered_frames
from .ego import DRIFT_MPS, estimate_poses
from .identities import tracks_from_ids
from .joining import adopt_beyond_ends, adopt_in_gaps, adopt_predictions, match_misplaced
from .linking import link_boxes
from .motion import Ends
from .pairing import best_of_each, follow_to_root, greedy_pairs
from .sequences import is_shuffled

# Affinities from which two boxes show one object:
_SAME_DETECTION = 0.45  # one detector's, of one class, which its own suppression has let through
_SAME_PREDICTION = 0.3  # any other two predictions
_SAME_OBJECT = 0.2  # a label and a prediction, of which either may be misplaced
_TIE_BREAK = 0.1  # the affinity that a matching class is worth, and that full confidence is
_SENSOR_REACH_M = 300.0  # boxes further than this from the origin are not in a sensor's frame
_LABEL_NOISE_M = 0.12
_NOISE_BY_RANK = (1.7, 0.8)  # times the detector's usual noise, for its least and most confident boxes
_UNRANKED = 0.6  # the confidence rank assumed for a prediction that has none


def associate(
    scene: Scene, calibration: Calibration, bundler: Bundler | None = None, counts: Counter[str] | None = None
) -> TrackedScene:
    """Bundles and tracks one scene. What had to be inferred is added to `counts`."""
    counts = Counter() if counts is None else counts
    if scene.sequential and _lacks_order(scene):
        scene = replace(scene, sequential=False)
        counts["scenes whose frames do not follow one another, so each was audited by itself"] += 1
    scene = replace(scene, frames=replace(scene.frames, known=covered_frames(scene, counts)))
    return _Association(scene, calibration, bundler, counts).result()


def associate_and_count(
    scene: Scene, calibration: Calibration, bundler: Bundler | None
) -> tuple[TrackedScene, Counter[str]]:
    """The same for another process, which cannot add to the caller's counts."""
    counts = Counter[str]()
    return associate(scene, calibration, bundler, counts), counts


def _lacks_order(scene: Scene) -> bool:
    """Labels may be at fault themselves, so the surer predictions must agree."""
    boxes, human = scene.boxes, scene.human
    known = boxes.confidence[~human & np.isfinite(boxes.confidence)]
    sure = ~human & ~(boxes.confidence < (np.median(known) if len(known) else 0))
    sources = [rows for rows in map(np.flatnonzero, (human, sure)) if len(rows)]
    return bool(sources) and all(is_shuffled(scene, rows) for rows in sources)


class _Association:
    """The steps of `associate`, over the columns that they share."""

    def __init__(self, scene: Scene, calibration: Calibration, bundler: Bundler | None, counts: Counter[str]):
        self.scene, self.calibration, self.bundler, self.counts = scene, calibration, bundler, counts
        self.frame, self.human, self.rows = scene.boxes.frame, scene.human, np.arange(len(scene.boxes))
        self.labels = np.flatnonzero(self.human)
        self.tracked_by_id = np.zeros(len(self.rows), bool)
        self.shape, self.rank, self.related = calibration.prepared(scene)
        self.strength = np.nan_to_num(self.rank, nan=_UNRANKED)
        self.class_index = calibration.class_index(scene)
        # Rounding makes every time unit give the same steps.
        self.frame_time_s = np.round(scene.frames.time_s - scene.frames.time_s[:1], 6)
        self.time_s = self.frame_time_s[self.frame]
        distance = np.abs(ground_position(self.shape))
        self.has_viewpoint = not scene.in_world and not (
            len(distance) and np.median(distance) > _SENSOR_REACH_M
        )

    def result(self) -> TrackedScene:
        leader = self._leaders()
        part_of_a_prediction = self._cut_like_the_labels(leader)
        leads = ~self.human & (leader == self.rows)
        partner = self._partners(leads)
        poses, drift_mps = self._poses(
            self.human | (leads & (partner == NONE) & self.related) | (leads & ~self.human.any())
        )
        world = transform_boxes(self.shape, poses[self.frame])
        meant = np.where(self.human, self.class_index, self.calibration.usual_label[self.class_index])
        noisier = np.interp(self.strength, [0, 1], _NOISE_BY_RANK)
        noise_m = np.where(self.human, _LABEL_NOISE_M, self.calibration.noise_m * noisier)
        boxes = Ends.of_boxes(world, self.time_s, meant, noise_m)
        label_track = self._label_tracks(world, boxes, drift_mps)
        chain = np.full(len(leads), NONE)
        self._link(chain, np.flatnonzero(leads), world, boxes, drift_mps)
        chain = chain[leader]

        def free() -> NDArrayInt:
            return np.flatnonzero(leads & self.related & (adopted == NONE))

        adopted = adopt_predictions(chain, label_track, partner, leads, self.time_s)
        if self.scene.sequential:
            adopt_in_gaps(adopted, free(), self.labels, label_track, world, self.frame, self.frame_time_s)
            either = np.where(self.human, label_track, chain)
            adopt_beyond_ends(
                adopted, free(), self.labels, either, boxes, self.frame, self.frame_time_s, drift_mps
            )
        beside = match_misplaced(adopted, partner, self.labels, label_track, world, self.frame)
        on_label = np.where(partner != NONE, partner, beside)
        bundle = np.where(leads & (on_label != NONE), on_label, self.rows)[leader]
        track = np.where(self.human, label_track, np.where(adopted != NONE, adopted, chain))[leader]
        predicted, watched = self._witnesses()
        return TrackedScene(
            scene=self.scene,
            classes=self.calibration.classes,
            class_index=self.class_index,
            human=self.human,
            shape=self.shape,
            world=world,
            world_from_frame=poses,
            frame_time_s=self.frame_time_s,
            labelled=self.scene.frames.known[:, [source.human for source in self.scene.sources]].sum(axis=1)
            > 0,
            predicted=predicted,
            watched=watched,
            rank=self.rank,
            leader=leader,
            chain=chain,
            partner=partner,
            bundle=bundle,
            track=track,
            has_viewpoint=self.has_viewpoint,
            columns={"tracked_by_id": self.tracked_by_id, "part_of_a_prediction": part_of_a_prediction},
        )

    def _batch(self, shape: NDArrayFloat) -> BoxBatch:
        return BoxBatch._make([*shape.T, self.scene.class_names(), self.scene.boxes.confidence])

    def _pairs(
        self, first: NDArrayInt, second: NDArrayInt, least: float
    ) -> tuple[NDArrayInt, NDArrayInt, NDArrayFloat]:
        if self.bundler:
            return bundler_pairs(self.bundler, self._batch(self.shape), self.frame, first, second)
        i, j, alike = overlapping_pairs(self.shape, self.frame, first, second)
        return i[alike > least], j[alike > least], alike[alike > least]

    def _leaders(self) -> NDArrayInt:
        """Every prediction follows the most confident one on its object, from any detector."""
        predictions = np.flatnonzero(~self.human)
        i, j, alike = self._pairs(predictions, predictions, _SAME_OBJECT)
        stronger = (self.strength[j] > self.strength[i]) | ((self.strength[j] == self.strength[i]) & (j < i))
        if not self.bundler:
            source = self.scene.boxes.source
            alone = (source[i] == source[j]) & (self.class_index[i] == self.class_index[j])
            stronger &= alike > np.where(alone, _SAME_DETECTION, _SAME_PREDICTION)
            stronger &= ~are_stacked(self.shape[i], self.shape[j])
        stronger &= self.related[i] == self.related[j]
        i, j, alike = i[stronger], j[stronger], alike[stronger]
        best = best_of_each(i, alike)
        parent = self.rows.copy()
        parent[i[best]] = j[best]
        return follow_to_root(parent)

    def _cut_like_the_labels(self, leader: NDArrayInt) -> NDArrayBool:
        """Where a vehicle is one box or several, the labels decide. Marks those that share one prediction."""
        shared = np.zeros(len(leader), bool)
        if self.bundler:
            return shared
        found = np.flatnonzero(self.related & (leader == self.rows))
        label, part = parts_of_wholes(self.shape, self.frame, self.labels, found)
        main, parent = best_of_each(label, self.strength[part]), leader.copy()
        parent[part] = part[main][np.searchsorted(label[main], label)]
        parent[part[main]] = part[main]
        leader[:] = follow_to_root(parent)
        self.shape[part[main]] = cut_like(self.shape[part[main]], self.shape[label[main]])

        whole, label = parts_of_wholes(self.shape, self.frame, found[~np.isin(found, part)], self.labels)
        main, shared[label] = best_of_each(whole, self.shape[label, LENGTH]), True
        self.shape[whole[main]] = cut_like(self.shape[whole[main]], self.shape[label[main]])
        return shared

    def _partners(self, leads: NDArrayBool) -> NDArrayInt:
        i, j, alike = self._pairs(self.labels, np.flatnonzero(leads & self.related), _SAME_OBJECT)
        agree = self.calibration.stands_for[self.class_index[j], self.class_index[i]]
        # A label may be drawn too high, but what is level with it comes first.
        stacked = are_stacked(self.shape[i], self.shape[j])
        chosen = greedy_pairs(i, j, alike + _TIE_BREAK * (agree + self.strength[j]) - stacked)
        partner = np.full(len(leads), NONE)
        partner[i[chosen]], partner[j[chosen]] = j[chosen], i[chosen]
        return partner

    def _poses(self, landmarks: NDArrayBool) -> tuple[NDArrayFloat, float]:
        """World poses about the first frame's position, and the drift to allow for."""
        poses = self.scene.frames.world_from_frame
        if poses is not None:
            poses = poses.copy()
            poses[:, :3, 3] -= poses[:1, :3, 3]
            return poses, 0.0
        if not (self.scene.sequential and self.has_viewpoint):
            return np.tile(np.eye(4), (len(self.frame_time_s), 1, 1)), 0.0
        self.counts["scenes without poses, where the ego's motion was estimated from the boxes"] += 1
        trust = np.where(self.human, 1.0, 0.1 + 0.8 * self.strength**2)[landmarks]
        return estimate_poses(
            self.shape[landmarks], self.frame[landmarks], trust, self.frame_time_s
        ), DRIFT_MPS

    def _label_tracks(self, world: NDArrayFloat, boxes: Ends, drift_mps: float) -> NDArrayInt:
        track, labels = np.full(len(world), NONE), self.labels
        if self.scene.sequential:
            identity, position = self.scene.boxes.identity[labels], ground_position(world[labels])
            given, reading = tracks_from_ids(
                identity, self.class_index[labels], self.frame[labels], self.time_s[labels], position
            )
            track[labels[given != NONE]] = labels[given[given != NONE]]
            self.tracked_by_id = track != NONE
            if reading:
                self.counts[reading] += 1
            if (identity == NO_IDENTITY).any():
                self.counts[AuditCount.WITHOUT_ID] += int((identity == NO_IDENTITY).sum())
        unlinked = labels[track[labels] == NONE]
        self._link(track, unlinked, world, boxes, drift_mps)
        return track

    def _link(
        self, track: NDArrayInt, rows: NDArrayInt, world: NDArrayFloat, boxes: Ends, drift_mps: float
    ) -> None:
        """Fills in `track` for these rows."""
        if not (self.scene.sequential and len(rows)):
            track[rows] = rows
            return
        # Frames that a source never saw are no gaps in its tracks.
        sources = np.unique(self.scene.boxes.source[rows])
        seen = self.scene.frames.known[:, sources].sum(axis=1) > 0
        if self.human[rows[0]]:
            seen = np.bincount(self.frame[self.labels], minlength=len(seen)) > 0
        frame = (np.cumsum(seen) - 1)[self.frame]
        if self.bundler and self.bundler.links_frames:
            i, j, alike = bundler_pairs(self.bundler, self._batch(world), frame, rows, rows, frames_later=1)
            chosen = greedy_pairs(i, j, alike)
            parent = self.rows.copy()
            parent[j[chosen]] = i[chosen]
            track[rows] = follow_to_root(parent)[rows]
            return
        track[rows] = rows[link_boxes(boxes.take(rows), frame[rows], self.frame_time_s[seen], drift_mps)]

    def _witnesses(self) -> tuple[NDArrayBool, NDArrayBool]:
        """The frames that a detector saw, and the boxes for which one that knows their class was there."""
        known, present = self.scene.frames.known, np.zeros(len(self.frame_time_s), bool)
        watched = ~self.calibration.detected[self.class_index]  # no detector is better for these than another
        for number, source in enumerate(self.scene.sources):
            if (
                not source.human
                and not (detector := self.calibration.detector(self.scene, number)).alignment.unrelated
            ):
                present |= known[:, number]
                watched |= known[self.frame, number] & self.calibration.known_to(detector)[self.class_index]
        return present, watched & present[self.frame]
