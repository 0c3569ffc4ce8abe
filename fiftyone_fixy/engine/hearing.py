"""Hears the witnesses. What one found by itself makes a scene of its own, with the labels and no detector.

That scene goes through the same tracking and the same checks for missing labels. Kept apart, a witness's
rough boxes cannot disturb what the detectors say. The findings are joined at the end.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from ..checks import Check, Norms, Scorer, Settings, Stage
from ..checks.plausibility import Plausibility
from ..geometry import NDArrayFloat, NDArrayInt, transform_boxes
from ..loa import Groups
from ..scene import NO_IDENTITY, Boxes, Scene, Source, TrackedScene
from ..sensors.loading import HeldClouds
from ..tracking.alignment import Alignment
from ..tracking.calibration import DetectorCalibration
from ..witnesses import Sightings, Witness, registered_witnesses
from ..witnesses.lidar.survey import cloud_count
from .analysis import Analysis
from .training import FittedScorer, train

_LEARNED_CLOUDS = 300  # some thousands of views of objects
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_SUREST_MISS = 0.01
_SIGHTING_NOISE_M = 0.3  # boxes that are completed from one or two sides


def witnesses(settings: Settings, norms: Norms, learned: Mapping[str, Any]) -> list[Witness]:
    """None for the paper's spec, which knows boxes only, or for ranking predictions."""
    silent = settings.task != "labels" or settings.spec == "paper"
    return [build(settings, norms, learned.get(build.name)) for build in registered_witnesses() if not silent]


def learn_witnesses(analyses: Sequence[Analysis], norms: Norms) -> dict[str, Any]:
    """What each learns from the scenes that it attends, where it is then heard."""
    learned = {}
    for witness in witnesses(analyses[0].settings, norms, {}):
        if attended := [analysis for analysis in analyses if witness.attends(analysis.scene)]:
            witness.learned = learned[witness.name] = witness.learn([analysis.scene for analysis in attended])
            for analysis in attended:
                hear(analysis, witness)
    return learned


def with_held_clouds(scene: Scene) -> Scene:
    return replace(scene, load_points=scene.load_points and HeldClouds(scene.load_points))


def with_few_clouds(scenes: Sequence[Scene]) -> list[Scene]:
    """Leaves their clouds to only as many scenes, from all over the list, as learning needs.

    Reading the rest is then shared among the workers.
    """
    clouds = np.array([cloud_count(scene) for scene in scenes])
    order = np.argsort(np.arange(len(scenes)) * _GOLDEN_RATIO % 1)
    left_out = set(order[np.cumsum(clouds[order]) - clouds[order] >= _LEARNED_CLOUDS].tolist())
    return [
        replace(scene, load_points=None) if number in left_out else with_held_clouds(scene)
        for number, scene in enumerate(scenes)
    ]


def train_on_sightings(
    scorers: Sequence[type[Scorer]], analyses: Sequence[Analysis], norms: Norms
) -> dict[str, dict[str, FittedScorer]]:
    names = sorted({name for analysis in analyses for name in analysis.sighted})
    scenes = {
        name: [analysis.sighted[name] for analysis in analyses if name in analysis.sighted] for name in names
    }
    return {
        name: train(sighting_scorers(scorers), scenes[name], sighting_norms(norms, name)) for name in names
    }


def hear(analysis: Analysis, witness: Witness) -> None:
    """Adds its measurements to the scene's columns, and keeps what it found."""
    if witness.learned is None:
        witness.learned = witness.learn([])
    statement = witness.observe(analysis.scene)
    analysis.scene.columns.update(statement.columns)
    analysis.counts.update(statement.counts)
    for other in analysis.sighted.values() if witness.hears_sightings else ():
        other.scene.columns.update(witness.observe(other.scene).columns)
    if statement.sightings is not None:
        scene = _with_labels(analysis, witness, statement.sightings)
        own = Analysis(scene, sighting_norms(witness.norms, witness.name).calibration, analysis.settings)
        if statement.sightings.settle and own.scene.leads.any():
            own.scene = _settled(own.scene, statement.sightings.settle)
        for name, values in statement.columns.items():
            own.scene.columns[name] = np.full((len(own.scene), *values.shape[1:]), np.nan)
            own.scene.columns[name][own.scene.human] = values[analysis.scene.human]
        # Learning this again from the labels would only count the objects that they miss against it.
        own.scene.columns[Plausibility.name] = logit(own.scene.rank.clip(_SUREST_MISS, 1 - _SUREST_MISS))
        analysis.sighted[witness.name] = own


def _settled(tracked: TrackedScene, settle: Callable[..., tuple[NDArrayFloat, NDArrayInt]]) -> TrackedScene:
    boxes, leads = tracked.scene.boxes, np.flatnonzero(tracked.leads)
    chains = Groups.of(tracked, leads, tracked.chain[leads])
    rows, shape, classes, codes = (
        chains.boxes.rows,
        tracked.shape.copy(),
        tracked.class_index.copy(),
        boxes.class_code.copy(),
    )
    shape[rows], classes[rows] = settle(chains, boxes.label_id[rows].astype(int))
    codes[rows] += classes[rows] - tracked.class_index[rows]
    world = transform_boxes(shape, tracked.world_from_frame[tracked.frame])
    scene = replace(tracked.scene, boxes=replace(boxes, shape=shape, class_code=codes))
    return replace(tracked, scene=scene, shape=shape, world=world, class_index=classes)


def sighting_scorers(scorers: Sequence[type[Scorer]]) -> tuple[type[Scorer], ...]:
    """The signals, and the checks for missing labels."""
    kept = (s for s in scorers if not issubclass(s, Check) or Stage.MISSING <= s.stage < Stage.OTHER)
    return tuple(scorer for scorer in kept if scorer is not Plausibility)


def sighting_field(witness: str) -> str:
    """No field of a dataset can have this name."""
    return f"${witness}"


def sighting_norms(norms: Norms, witness: str) -> Norms:
    """As if the witness were the only detector: aligned, sure of no class, and giving chances."""
    calibration, scale = norms.calibration, np.array([0.0, 1.0])
    classes = np.arange(norms.class_count)
    calibration = replace(
        calibration,
        detectors={
            sighting_field(witness): DetectorCalibration(scale, scale, Alignment(), calibration.classes)
        },
        stands_for=classes[:, None] == classes,
        usual_label=classes,
        noise_m=_SIGHTING_NOISE_M,
    )
    return replace(norms, calibration=calibration)


def _with_labels(analysis: Analysis, witness: Witness, seen: Sightings) -> Scene:
    scene, human, count = analysis.scene.scene, analysis.scene.human, len(seen.frame)
    labels = scene.boxes.take(human)
    found = Boxes(
        frame=seen.frame,
        source=np.ones(count, int),
        shape=seen.shape,
        class_code=len(scene.classes) + seen.class_index,
        confidence=seen.confidence,
        identity=np.full(count, NO_IDENTITY),
        label_id=np.arange(count).astype(object),
        ignored=np.zeros(count, bool),
        in_view=scene.frames.in_view[seen.frame],
    )
    boxes = Boxes.concatenate([replace(labels, source=np.zeros(len(labels), int)), found])
    number = next(n for n, source in enumerate(scene.sources) if source.human)
    return replace(
        scene,
        name=f"{scene.name}/{witness.name}",
        sources=(scene.sources[number], Source(sighting_field(witness.name), human=False)),
        classes=scene.classes + witness.norms.calibration.spellings,
        frames=replace(scene.frames, known=np.column_stack([scene.frames.known[:, number], seen.looked])),
        boxes=boxes.take(np.argsort(boxes.frame, kind="stable")),
        seen_by=witness.name,
    )
