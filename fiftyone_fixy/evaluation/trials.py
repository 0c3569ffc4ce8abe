"""Planting errors in scenes, ranking them by every method, and measuring each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit

from ..collector import collector_paused
from ..engine import Fit, Settings, fit
from ..engine.analysis import Analysis
from ..engine.spec import resolve_spec
from ..errors import FixyError
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayObject
from ..scene import NO_IDENTITY, Scene
from ..tracking import Calibration
from .baselines import baseline_queues
from .damage import Repair
from .measures import Suspect, Trial, measure
from .mistakes import LABEL_KINDS
from .planting import PlantedError, check_planting, plant_errors
from .report import LIKELY, EvaluationReport

SMOOTH_SHARE = 0.5


def _without_detectors(scene: Scene) -> Scene:
    """The labels are the first source."""
    frames = replace(scene.frames, known=scene.frames.known[:, :1])
    return replace(scene, sources=scene.sources[:1], frames=frames, boxes=scene.boxes.take(scene.human))


def _without_2d_detections(scene: Scene) -> Scene:
    """Ignore regions say what is to be labelled, so they stay."""
    cameras = (
        replace(camera, detections={field: table.regions() for field, table in camera.detections.items()})
        for camera in scene.cameras
    )
    return replace(scene, cameras=tuple(cameras))


_WITHOUT: dict[str, Callable[[Scene], Scene]] = {
    "detector": _without_detectors,
    "lidar": lambda scene: replace(scene, load_points=None),
    "camera": _without_2d_detections,
}


def evaluate_scenes(
    scenes: Sequence[Scene],
    settings: Settings | None = None,
    *,
    seed: int = 0,
    rate: float = 0.2,
    plantings: int = 3,
    kinds: Sequence[str] = LABEL_KINDS,
    smooth: float = SMOOTH_SHARE,
    without: Sequence[str] = (),
    processes: int = 1,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> EvaluationReport:
    """Each planting is audited as a user's data would be: the model learns from the spoiled labels."""
    settings = settings or Settings()
    check_options(settings, seed, rate, plantings, kinds, smooth, without)
    untouched = fit(scenes, settings)
    calibration = untouched.model.norms.calibration
    planters = [_Planter(scene, calibration, settings) for scene in scenes]
    methods = _methods(scenes[0], settings, without)
    jobs = [
        delayed(_trials)(planters, (seed * plantings + number, rate, kinds, smooth), method)
        for number in range(plantings)
        for method in methods
    ]
    outcomes = Parallel(min(processes, len(jobs)), return_as="generator", max_nbytes=None)(jobs)
    already = sum(finding.score >= LIKELY for scene in scenes for finding in untouched.score(scene).findings)
    trials: dict[str, list[list[Trial]]] = {method.name: [] for method in methods}
    for done, by_method in enumerate(outcomes, 1):
        for name, marked in by_method.items():
            trials.setdefault(name, []).append(marked)
        progress(done, len(jobs))
    planted = Counter(e.kind for marked in trials[methods[0].name] for trial in marked for e in trial.errors)
    if not planted:
        raise FixyError(
            "No error could be planted. That takes a rate above 0, and labelled tracks that lie wholly "
            "in the view and are not ignored."
        )
    return EvaluationReport(
        measures={method: measure(marked) for method, marked in trials.items()},
        planted={kind: planted[kind] for kind in LABEL_KINDS if kind in planted},
        scenes=len(scenes),
        boxes=sum(len(scene.boxes) for scene in scenes),
        plantings=plantings,
        rate=rate,
        seed=seed,
        smooth=smooth,
        likely_before_planting=int(already),
    )


def check_options(
    settings: Settings,
    seed: int,
    rate: float,
    plantings: int,
    kinds: Sequence[str],
    smooth: float,
    without: Sequence[str],
) -> None:
    if unknown := set(without) - set(_WITHOUT):
        raise FixyError(f"without takes any of {tuple(_WITHOUT)}, not {sorted(unknown)}")
    if settings.task != "labels":
        raise FixyError('Evaluation plants errors in labels, so it needs task="labels"')
    if plantings < 1 or seed < 0:
        raise FixyError(f"plantings must be at least 1 and seed at least 0, not {plantings} and {seed}")
    check_planting(rate, kinds, smooth)


class _Planter:
    """Plants in one scene's tracks as the engine reads them, so that labels need no usable ids."""

    def __init__(self, scene: Scene, calibration: Calibration, settings: Settings) -> None:
        tracked = Analysis(scene, calibration, replace(settings, spec=None)).scene
        self._settings, self._tracks, self._has_viewpoint = settings, tracked.track, tracked.has_viewpoint
        pairs = np.unique(np.stack([self._tracks, scene.boxes.identity])[:, scene.human], axis=1)
        if pairs.shape[1] > len(np.unique(pairs[0])):
            # These ids do not follow objects, so there is no such thing as a switch among them.
            identity = np.where(scene.human, NO_IDENTITY, scene.boxes.identity)
            scene = replace(scene, boxes=replace(scene.boxes, identity=identity))
        # As text, they are far quicker to send to a worker.
        label_id = np.array(list(map(str, scene.boxes.label_id)), object)
        self._scene = replace(scene, boxes=replace(scene.boxes, label_id=label_id))

    def plant(
        self, seed: int, rate: float, kinds: Sequence[str], smooth: float
    ) -> tuple[Scene, list[PlantedError]]:
        """Errors outside the range, region and classes that the user declared do not count."""
        scene, errors = plant_errors(self._scene, seed, rate, kinds, self._tracks, smooth)
        return scene, [e for e in errors if self._counted(np.array([e.label], object), e.shape).any()]

    def repair(self, spoiled: Scene) -> Repair:
        return Repair(self._scene, spoiled, self._counted)

    def _counted(self, label: NDArrayObject, shape: NDArrayFloat) -> NDArrayBool:
        audited = np.array([self._settings.audits(name) for name in label], bool)
        return audited & self._settings.declares(shape, self._has_viewpoint)


class _Method(NamedTuple):
    """One of Fixy's rankings. The simple ones ride along with the last, whose calibration they take."""

    name: str
    settings: Settings
    without: str | None = None
    with_baselines: bool = False


def _methods(scene: Scene, settings: Settings, without: Sequence[str]) -> list[_Method]:
    own = resolve_spec(settings.spec).name
    methods = [_Method(f"Fixy, {own}", settings)]
    methods += [_Method(f"Fixy, without {witness}", settings, witness) for witness in dict.fromkeys(without)]
    others = ["default", *["paper"] * any(not source.human for source in scene.sources)]
    specs = {name: None if name == "default" else name for name in others if name != own}
    methods += [_Method(f"Fixy, {name}", replace(settings, spec=spec)) for name, spec in specs.items()]
    last = len(methods) - 1 if specs else 0
    return [method._replace(with_baselines=number == last) for number, method in enumerate(methods)]


@collector_paused()
def _trials(
    planters: Sequence[_Planter], planting: tuple[Any, ...], method: _Method
) -> dict[str, list[Trial]]:
    """By name of a ranking, each scene's marked queue. Planting again costs less than sending the scenes."""
    scenes, errors = zip(*(planter.plant(*planting) for planter in planters), strict=True)
    seen = list(map(_WITHOUT[method.without], scenes)) if method.without else scenes
    fitted = fit(seen, method.settings)
    queues = {method.name: _suspects(fitted, seen)}
    if method.with_baselines:
        queues |= _baselines(scenes, fitted.model.norms.calibration, method.settings, planting[0])
    repairs = [planter.repair(scene) for planter, scene in zip(planters, scenes, strict=True)]
    return {
        name: [
            Trial(queue, own).audited(r.afresh())
            for queue, own, r in zip(by_scene, errors, repairs, strict=True)
        ]
        for name, by_scene in queues.items()
    }


def _baselines(
    scenes: Sequence[Scene], calibration: Calibration, settings: Settings, seed: int
) -> dict[str, list[list[Suspect]]]:
    detectors = [source.field for source in scenes[0].sources if not source.human]
    rng, to_chance = np.random.default_rng(seed), {field: _to_chance(scenes, field) for field in detectors}
    audited = np.array([settings.audits(name) for name in calibration.spellings] + [False])
    queues = defaultdict(list)
    for scene in scenes if detectors else ():
        tracked = Analysis(scene, calibration, replace(settings, spec=None)).scene
        wanted = settings.declares(tracked.shape, tracked.has_viewpoint)
        wanted = wanted & audited[calibration.usual_label[tracked.class_index]]
        for name, queue in baseline_queues(tracked, calibration, wanted, to_chance, rng).items():
            queues[name].append(queue)
    return queues


def _suspects(fitted: Fit, scenes: Sequence[Scene]) -> list[list[Suspect]]:
    return [
        [
            Suspect(f.kind, f.label, f.score, f.sample_id, f.location, f.proposals, f.priority / f.score)
            for f in fitted.score(scene).findings
        ]
        for scene in scenes
    ]


def _to_chance(scenes: Sequence[Scene], field: str) -> Callable[[NDArrayFloat], NDArrayFloat]:
    """From a detector's confidences to 0 to 1. With negative ones they are logits."""
    source = [source.field for source in scenes[0].sources].index(field)
    values = np.concatenate([scene.boxes.confidence[scene.boxes.source == source] for scene in scenes])
    top = np.nanmax(values, initial=1)
    return expit if (values < 0).any() else lambda confidence: confidence / top
