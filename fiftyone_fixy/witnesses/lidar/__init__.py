"""The lidar as a witness: rays through boxes, the fit of labels to their points, and objects of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...checks import Norms
from ...checks import lidar as columns
from ...checks.label_gap import skipped_boxes
from ...estimate import label_tracks
from ...estimate.witnesses import FIT
from ...geometry import NDArrayFloat, NDArrayInt
from ...loa import Groups
from ...scene import TrackedScene
from ...scene.counts import AuditCount
from ...sensors.objects import TRAITS_VERSION
from ...sensors.outlines import OUTLINE
from ...tracking.pairing import best_of_each
from ..witness import Sightings, Statement, Witness, register_witness
from .classifier import ClusterClassifier, Objects, labelled_classes
from .counting import PointTally
from .fitting import Views, fit_boxes, learn_margins
from .measuring import PERIOD_S, Measurements, measure_clouds
from .rigid import rigid_boxes

# Where most of this many tracks are empty air, the clouds are in another frame or of another drive.
FEWEST_TO_TELL, MOST_EMPTY = 5, 0.6
EXPECTED_RANGE_M = 50.0  # objects are sought so far at least, to tell labels that stop short
BEYOND_AREA_STRIDE = 4  # of the clouds, for counting those objects
CLOUDS_READ = "point clouds read"
NO_ORIGIN = "scenes in which the lidar's place is unknown, so no rays were traced"
UNSEARCHED = "scenes whose point clouds could not be searched, as too few labelled objects have points"


@dataclass(frozen=True)
class LidarHabits:
    margin_m: NDArrayFloat  # (3,) from the points to a label's end, side and top
    classifier: ClusterClassifier | None


@register_witness
class Lidar(Witness):
    name = "lidar"
    learned: LidarHabits

    def attends(self, scene: TrackedScene) -> bool:
        return scene.scene.load_points is not None and bool(scene.labelled.any())

    def learn(self, scenes: Sequence[TrackedScene]) -> LidarHabits:
        measured = []
        for scene in scenes:
            clouds = scene.remembered[measure_clouds] = list(self._measure(scene, searching=True))
            if not _mismatched(scene, _rays(scene, clouds)):
                measured.append((scene, clouds))
        margin_m = learn_margins([_views(scene, clouds, self.norms) for scene, clouds in measured])
        return LidarHabits(margin_m, ClusterClassifier.learn(measured, self.norms))

    def observe(self, scene: TrackedScene) -> Statement:
        classifier = self.learned.classifier
        classifier = classifier if classifier and classifier.traits_version == TRAITS_VERSION else None
        clouds, found, set_aside = [], dict[int, Objects](), []
        for cloud in scene.remembered.pop(measure_clouds, None) or self._measure(scene, bool(classifier)):
            if classifier and cloud.candidates:
                if len(found) % BEYOND_AREA_STRIDE == 0:
                    set_aside.append(classifier.count_beyond_area(scene, cloud, self.norms, self.settings))
                found[cloud.frame] = classifier.detect(scene, cloud, self.norms)
            clouds.append(cloud._replace(candidates=None))
        tally = scene.remembered.pop(PointTally)
        rays, counts = _rays(scene, clouds), Counter({CLOUDS_READ: tally.clouds if tally else len(clouds)})
        if _mismatched(scene, rays):
            return Statement(counts=counts + Counter([AuditCount.MISMATCHED_CLOUDS]))
        counts[NO_ORIGIN] = int(bool(clouds) and not any(cloud.from_sensor for cloud in clouds))
        counts[UNSEARCHED] = int(bool(clouds) and not classifier)
        if found:
            counts[AuditCount.FRAMES_SEARCHED] = searched = _frames_near(scene, list(found))
            # A detector's sightings there are counted already.
            counts[AuditCount.SET_ASIDE] = round(np.mean(set_aside) * searched * (not scene.predicted.any()))

        views, fits = _views(scene, clouds, self.norms), np.full((len(scene), 3, 7), np.nan)
        if len(views.tracks):
            fits[views.tracks.boxes.rows] = np.stack(fit_boxes(views, self.learned.margin_m, self.norms), 1)
        points = np.full((len(scene), 2), np.nan)
        for cloud in clouds:
            points[cloud.labels] = np.column_stack(
                [cloud.outlines["points"], cloud.outlines["standing_free"]]
            )
        measured = {columns.RAYS: rays[: len(scene)], FIT: fits, columns.POINTS: points}
        measured |= _in_gaps(scene, rays[len(scene) :]) | (tally.columns() if tally else {})
        return Statement(measured, self._sightings(scene, found) if found else None, +counts)

    def _measure(self, scene: TrackedScene, searching: bool) -> Iterable[Measurements]:
        classes = labelled_classes(self.norms)[1] if searching else None
        least = self.settings.guideline.min_points if self.settings.guideline else ()
        tally = scene.remembered[PointTally] = PointTally(scene, min(least)) if any(least) else None
        range_m = max(self.norms.area.limits[0], self.settings.max_range_m or EXPECTED_RANGE_M)
        return measure_clouds(scene, classes, range_m if scene.has_viewpoint else 0.0, tally)

    def _sightings(self, scene: TrackedScene, by_frame: dict[int, Objects]) -> Sightings:
        found = Objects(*map(np.concatenate, zip(*by_frame.values(), strict=True)))
        frame = np.repeat(list(by_frame), [len(objects.chance) for objects in by_frame.values()])
        looked = np.isin(np.arange(len(scene.frame_time_s)), list(by_frame))
        class_index, classes = labelled_classes(self.norms)

        def refine(chains: Groups, numbers: NDArrayInt) -> tuple[NDArrayFloat, NDArrayInt]:
            shape, kind = rigid_boxes(chains, found.part[numbers], found.origin[numbers], classes)
            return shape, class_index[kind]

        points = {columns.POINTS: np.column_stack([found.points, found.points])}
        return Sightings(looked, frame, found.shape, class_index[found.kind], found.chance, refine, points)


def _rays(scene: TrackedScene, clouds: Sequence[Measurements]) -> NDArrayFloat:
    """(boxes + skipped boxes, 2), NaN for those not traced."""
    rays = np.full((len(scene) + len(skipped_boxes(scene)[0]), 2), np.nan)
    for cloud in clouds:
        rays[cloud.traced] = cloud.rays
    return rays


def _in_gaps(scene: TrackedScene, rays: NDArrayFloat) -> dict[str, NDArrayFloat]:
    """The columns that tell of each gap at the label before it, from the rays in its skipped boxes."""
    traced = ~np.isnan(rays[:, 0])
    before, frame = (column[traced] for column in skipped_boxes(scene)[:2])
    rays = rays[traced]
    total, fullest = np.zeros((len(scene), 2)), np.full(len(scene), np.nan)
    np.add.at(total, before, rays)
    best = best_of_each(before, rays[:, 0])
    fullest[before[best]] = np.where(rays[best, 0] > 0, frame[best], np.nan)
    with np.errstate(invalid="ignore"):
        mean = total / np.bincount(before, minlength=len(scene))[:, None]
    return {columns.RAYS_IN_GAP: mean, columns.FULLEST_IN_GAP: fullest}


def _frames_near(scene: TrackedScene, searched: list[int]) -> int:
    """How many of the labelled frames in view these clouds speak for."""
    if not scene.scene.sequential:
        return len(searched)
    time_s, at_s = (
        scene.frame_time_s[scene.labelled & scene.scene.frames.in_view],
        scene.frame_time_s[searched],
    )
    first, stop = np.searchsorted(at_s, time_s + np.array([[-1.01], [1.01]]) * PERIOD_S)
    return int((first < stop).sum())


def _views(scene: TrackedScene, clouds: Sequence[Measurements], norms: Norms) -> Views:
    outlines, origin = np.full(len(scene), np.nan, OUTLINE), np.zeros((len(scene.frame_time_s), 3))
    for cloud in clouds:
        outlines[cloud.labels], origin[cloud.frame] = cloud.outlines, cloud.origin
    return Views.of(scene, outlines, origin, norms)


def _mismatched(scene: TrackedScene, rays: NDArrayFloat) -> bool:
    tracks = label_tracks(scene)
    solidity = columns.solidity(tracks, rays[tracks.boxes.rows])
    solidity = solidity[~np.isnan(solidity)]
    return len(solidity) >= FEWEST_TO_TELL and float(np.mean(solidity < 0.3)) > MOST_EMPTY
