"""The lidar as a witness: rays through boxes, the fit of labels to their points, and objects of its own."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...checks import lidar as columns
from ...checks.label_gap import skipped_boxes
from ...checks.label_tracks import label_tracks
from ...geometry import NDArrayFloat, NDArrayInt
from ...loa import Groups
from ...scene import TrackedScene
from ...sensors import LidarCount
from ...sensors.objects import TRAITS_VERSION
from ...sensors.outlines import OUTLINE
from ..witness import Sightings, Statement, Witness, register_witness
from .counting import PointTally
from .finding import ClusterJudge, labelled_classes
from .fitting import Views, fit_boxes, learn_margins
from .settling import settled
from .survey import Look, survey

# Where most of this many tracks are empty air, the clouds are in another frame or of another drive.
FEWEST_TO_TELL, MOST_EMPTY = 5, 0.6
SPARSEST_SHARE, PLENTY_OF_POINTS = 0.1, 10.0  # of labels; and as many points as any team would label


@dataclass(frozen=True)
class LidarHabits:
    margin_m: NDArrayFloat  # (3,) from the points to a label's end, side and top
    judge: ClusterJudge | None
    fewest_points: float  # on an object that the team still labels


@register_witness
class Lidar(Witness):
    name = "lidar"
    learned: LidarHabits

    def attends(self, scene: TrackedScene) -> bool:
        return scene.scene.load_points is not None and bool(scene.labelled.any())

    def learn(self, scenes: Sequence[TrackedScene]) -> LidarHabits:
        surveys, views, hits = [], [], list[NDArrayFloat]([np.zeros(1)])
        for scene in scenes:
            looks = scene.remembered[survey] = list(self._survey(scene, searching=True))
            if not _mismatched(scene, rays := _rays(scene, looks)):
                hits.append(rays[: len(scene)][scene.human & scene.usable, 0])
                surveys.append((scene, looks))
                views.append(_views(scene, looks))
        fewest = min(float(np.nanquantile(np.concatenate(hits), SPARSEST_SHARE)) + 1, PLENTY_OF_POINTS)
        return LidarHabits(learn_margins(views), ClusterJudge.learn(surveys, self.norms), fewest)

    def observe(self, scene: TrackedScene) -> Statement:
        judge = self.learned.judge
        judge = judge if judge and judge.traits_version == TRAITS_VERSION else None
        looks, sighted = [], {}
        for look in scene.remembered.pop(survey, None) or self._survey(scene, searching=judge is not None):
            if judge and look.candidates:
                sighted[look.frame] = judge.sight(scene, look, self.norms)
            looks.append(look._replace(candidates=None))
        tally = scene.remembered.pop(PointTally)
        rays, counts = (
            _rays(scene, looks),
            Counter({LidarCount.READ.value: tally.clouds if tally else len(looks)}),
        )
        if _mismatched(scene, rays):
            return Statement(counts=counts + Counter([LidarCount.MISMATCHED.value]))
        counts[LidarCount.NO_ORIGIN.value] = int(bool(looks) and not any(look.from_sensor for look in looks))
        counts[(LidarCount.SEARCHED if judge else LidarCount.UNSEARCHED).value] = int(bool(looks))

        before, _, _ = skipped_boxes(scene)
        in_gaps, seen = np.zeros((len(scene), 2)), ~np.isnan(rays[len(scene) :, 0])
        np.add.at(in_gaps, before[seen], rays[len(scene) :][seen])
        with np.errstate(invalid="ignore"):
            in_gaps /= np.bincount(before[seen], minlength=len(scene))[:, None]
        in_gaps[in_gaps[:, 0] < self.learned.fewest_points, 0] = 0
        # A box across a gap is only roughly placed, so rays that pass it do not outweigh many that hit it.
        in_gaps[in_gaps[:, 0] >= 2 * PLENTY_OF_POINTS, 1] = 0
        views, fits = _views(scene, looks), np.full((len(scene), 3, 7), np.nan)
        if len(views.tracks):
            fits[views.tracks.boxes.rows] = np.stack(fit_boxes(views, self.learned.margin_m, self.norms), 1)
        measured = {columns.RAYS: rays[: len(scene)], columns.RAYS_IN_GAP: in_gaps, columns.FIT: fits}
        measured |= tally.columns() if tally else {}
        measured[columns.POINTS] = np.full((len(scene), 2), np.nan)
        for look in looks:
            measured[columns.POINTS][look.labels] = np.column_stack(
                [look.outlines["points"], look.outlines["standing_free"]]
            )
        return Statement(measured, self._sightings(scene, sighted) if sighted else None, +counts)

    def _survey(self, scene: TrackedScene, searching: bool) -> Iterable[Look]:
        classes = labelled_classes(self.norms)[1] if searching else None
        least = self.settings.guideline.min_points if self.settings.guideline else ()
        tally = scene.remembered[PointTally] = PointTally(scene, min(least)) if any(least) else None
        return survey(scene, classes, self.norms.area.limits[0] if scene.has_viewpoint else 0.0, tally)

    def _sightings(self, scene: TrackedScene, sighted: Mapping[int, tuple[np.ndarray, ...]]) -> Sightings:
        shape, part, kind, chance, origin = map(np.concatenate, zip(*sighted.values(), strict=True))
        frame = np.repeat(list(sighted), [len(found[0]) for found in sighted.values()])
        looked = np.isin(np.arange(len(scene.frame_time_s)), list(sighted))
        class_index, classes = labelled_classes(self.norms)

        def settle(chains: Groups, numbers: NDArrayInt) -> tuple[NDArrayFloat, NDArrayInt]:
            shape, kind = settled(chains, part[numbers], origin[numbers], classes)
            return shape, class_index[kind]

        return Sightings(looked, frame, shape, class_index[kind], chance, settle)


def _rays(scene: TrackedScene, looks: Sequence[Look]) -> NDArrayFloat:
    """(boxes + skipped boxes, 2), NaN for those not traced."""
    rays = np.full((len(scene) + len(skipped_boxes(scene)[0]), 2), np.nan)
    for look in looks:
        rays[look.traced] = look.rays
    return rays


def _views(scene: TrackedScene, looks: Sequence[Look]) -> Views:
    outlines, origin = np.full(len(scene), np.nan, OUTLINE), np.zeros((len(scene.frame_time_s), 3))
    for look in looks:
        outlines[look.labels], origin[look.frame] = look.outlines, look.origin
    return Views.of(scene, outlines, origin)


def _mismatched(scene: TrackedScene, rays: NDArrayFloat) -> bool:
    tracks = label_tracks(scene)
    solidity = columns.solidity(tracks, rays[tracks.boxes.rows])
    solidity = solidity[~np.isnan(solidity)]
    return len(solidity) >= FEWEST_TO_TELL and float(np.mean(solidity < 0.3)) > MOST_EMPTY
