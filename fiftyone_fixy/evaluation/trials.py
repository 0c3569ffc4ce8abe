"""Planting errors in scenes, ranking them by every method, and measuring each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..engine import Settings, fit
from ..engine.analysis import Analysis
from ..engine.spec import resolve_spec
from ..errors import FixyError
from ..geometry import Array
from ..scene import NO_IDENTITY, Finding, Scene
from ..tracking import Calibration
from .baselines import baseline_queues
from .measures import Suspect, Trial, measure
from .mistakes import LABEL_KINDS
from .planting import PlantedError, check_planting, plant_errors
from .report import LIKELY, Report


def evaluate_scenes(
    scenes: Sequence[Scene],
    settings: Settings | None = None,
    *,
    seed: int = 0,
    rate: float = 0.2,
    plantings: int = 3,
    kinds: Sequence[str] = LABEL_KINDS,
    progress: Callable[[range], Iterable[int]] = iter,
) -> Report:
    """Each planting is audited as a user's data would be: the model learns from the spoiled labels."""
    settings = settings or Settings()
    check_options(settings, seed, rate, plantings, kinds)
    untouched = fit(scenes, settings)
    calibration = untouched.model.norms.calibration
    already = sum(finding.score >= LIKELY for scene in scenes for finding in untouched.score(scene).findings)
    planters = [_Planter(scene, calibration, settings) for scene in scenes]

    trials: dict[str, list[list[Trial]]] = defaultdict(list)
    planted: Counter[str] = Counter()
    for number in progress(range(plantings)):
        draw = seed * plantings + number
        spoiled, errors = zip(*(planter.plant(draw, rate, kinds) for planter in planters), strict=True)
        planted.update(error.kind for listed in errors for error in listed)
        for method, queues in _queues(spoiled, settings, draw):
            trials[method].append([Trial(*pair) for pair in zip(queues, errors, strict=True)])
    if not planted:
        raise FixyError(
            "No error could be planted. That takes a rate above 0, and labelled tracks that lie wholly "
            "in the view and are not ignored."
        )
    return Report(
        measures={method: measure(marked) for method, marked in trials.items()},
        planted={kind: planted[kind] for kind in LABEL_KINDS if kind in planted},
        scenes=len(scenes),
        boxes=sum(len(scene.boxes) for scene in scenes),
        plantings=plantings,
        rate=rate,
        seed=seed,
        likely_before_planting=int(already),
    )


def check_options(settings: Settings, seed: int, rate: float, plantings: int, kinds: Sequence[str]) -> None:
    if settings.task != "labels":
        raise FixyError('Evaluation plants errors in labels, so it needs task="labels"')
    if plantings < 1 or seed < 0:
        raise FixyError(f"plantings must be at least 1 and seed at least 0, not {plantings} and {seed}")
    check_planting(rate, kinds)


class _Planter:
    """Plants in one scene's tracks as the engine reads them, so that labels need no usable ids."""

    def __init__(self, scene: Scene, calibration: Calibration, settings: Settings) -> None:
        self._analysis = Analysis(scene, calibration, replace(settings, spec=None))
        self._tracks = self._analysis.scene.track
        pairs = np.unique(np.stack([self._tracks, scene.boxes.identity])[:, scene.human], axis=1)
        if pairs.shape[1] > len(np.unique(pairs[0])):
            # These ids do not follow objects, so there is no such thing as a switch among them.
            identity = np.where(scene.human, NO_IDENTITY, scene.boxes.identity)
            scene = replace(scene, boxes=replace(scene.boxes, identity=identity))
        self._scene = scene

    def plant(self, seed: int, rate: float, kinds: Sequence[str]) -> tuple[Scene, list[PlantedError]]:
        """Errors outside the range, region and classes that the user declared do not count."""
        scene, errors = plant_errors(self._scene, seed, rate, kinds, self._tracks)
        audited = self._analysis.audits
        return scene, [e for e in errors if audited(e.label) and self._analysis.declared(e.shape).any()]


def _queues(
    scenes: Sequence[Scene], settings: Settings, seed: int
) -> Iterator[tuple[str, list[list[Suspect]]]]:
    """Each method's name, and its queue for each scene."""
    detectors = [source.field for source in scenes[0].sources if not source.human]
    specs = {resolve_spec(settings.spec).name: settings.spec}
    specs.setdefault("default", None)
    if detectors:
        specs.setdefault("paper", "paper")
    for name, spec in specs.items():
        fitted = fit(scenes, replace(settings, spec=spec))
        yield f"Fixy, {name}", [_suspects(fitted.score(scene).findings) for scene in scenes]

    rng, to_chance = np.random.default_rng(seed), {field: _to_chance(scenes, field) for field in detectors}
    calibration, by_scene = fitted.model.norms.calibration, []
    for scene in scenes:
        analysis = Analysis(scene, calibration, replace(settings, spec=None))
        audited = np.array([analysis.audits(name) for name in calibration.spellings] + [False])
        tracked = analysis.scene
        wanted = analysis.declared(tracked.shape) & audited[calibration.usual_label[tracked.class_index]]
        by_scene.append(baseline_queues(tracked, wanted, to_chance, rng))
    for method in by_scene[0]:
        yield method, [queues[method] for queues in by_scene]


def _suspects(findings: list[Finding]) -> list[Suspect]:
    queue = [Suspect(f.kind, f.label, f.priority, f.sample_id, f.location) for f in findings]
    return sorted(queue, key=lambda suspect: -suspect.priority)


def _to_chance(scenes: Sequence[Scene], field: str) -> Callable[[Array], Array]:
    """From a detector's confidences to 0 to 1. With negative ones they are logits."""
    source = [source.field for source in scenes[0].sources].index(field)
    values = np.concatenate([scene.boxes.confidence[scene.boxes.source == source] for scene in scenes])
    top = np.nanmax(values, initial=1)
    return expit if (values < 0).any() else lambda confidence: confidence / top
