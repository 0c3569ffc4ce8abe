"""Work that is shared with another process, or done for many objects at once, gives the same findings."""

import pickle
from concurrent.futures import Executor, Future
from dataclasses import replace

import numpy as np
import pytest

from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.engine.scoring import audit_scene
from fiftyone_fixy.evaluation import plant_errors


class ThroughPickles(Executor):
    """As a process that is never busy."""

    tasks = 0

    def submit(self, task, *arguments):
        self.tasks += 1
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(task(*pickle.loads(pickle.dumps(arguments))))))
        return future


def drives():
    first, second, third = (plant_errors(drive, rate=0.3)[0] for drive in simulate_drives(3, frames=25))
    return [first, replace(second, frames=replace(second.frames, world_from_frame=None)), third]


@pytest.mark.parametrize("settings", [Settings(), Settings(use_lidar=False), Settings(spec="paper")])
def test_scenes_that_were_tracked_elsewhere_give_the_same_model_and_findings(settings):
    scenes, spare = drives(), ThroughPickles()
    alone, shared = fit(scenes, settings), fit(scenes, settings, spare)
    assert spare.tasks == len(scenes)
    assert shared.model.to_json() == alone.model.to_json()
    for scene in scenes:
        ours, theirs = alone.score(scene), shared.score(scene)
        assert ours.findings
        assert (theirs.findings, theirs.counts) == (ours.findings, ours.counts)


def test_unlabelled_objects_are_the_same_fitted_together_or_alone():
    scenes, settings = drives(), Settings(use_lidar=False)
    model = fit(scenes, settings).model
    scene = audit_scene(scenes[0], model, settings)[0].scene
    chains = [np.flatnonzero(scene.leads & (scene.chain == n)) for n in np.unique(scene.chain[scene.leads])]
    estimate = model.norms.estimate(scene)
    together = estimate.unlabelled(chains)
    assert len({found.class_index for found in together}) > 1
    for rows, found in zip(chains, together, strict=True):
        (alone,) = estimate.unlabelled([rows])
        assert found.class_index == alone.class_index
        assert found.boxes(scene.frame[rows]) == pytest.approx(alone.boxes(scene.frame[rows]), abs=1e-6)
