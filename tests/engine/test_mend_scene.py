"""Mending with no verdict tightens noisy labels, and lets sound ones through as they are."""

from dataclasses import replace

import numpy as np
import pytest
from street import CAR, Street, spoil

from fiftyone_fixy.engine import Settings, fit, mend_scene
from fiftyone_fixy.geometry import box_fit


def traffic(**options):
    street = Street(40, ego_mps=3, **options).park(8)
    return street.add(5, 0, speed=7).add(70, 2.5, speed=9, yaw=np.pi).scene()


def with_noise(scene, seed, lasting):
    """Each label errs on its own, or also as those before it did, as a detector's boxes do."""
    random, shape = np.random.default_rng(seed), scene.boxes.shape.copy()
    for identity in np.unique(scene.boxes.identity[scene.human]):
        rows = np.flatnonzero(scene.boxes.identity == identity)
        noise = random.normal(0, [0.1, 0.07, 0.04, 0.15, 0.06, 0.05, 0.03], (len(rows), 7))
        for frame in range(1, len(rows)):
            noise[frame] += lasting * noise[frame - 1]
        shape[rows] += noise
    return replace(scene, boxes=replace(scene.boxes, shape=shape))


def fixes(scene):
    return mend_scene(scene, fit([scene], Settings()).model, Settings())


def mended(scene):
    shape = scene.boxes.shape.copy()
    for proposal in (proposal for finding in fixes(scene) for proposal in finding.proposals):
        shape[int(proposal.target.label_id)] = proposal.shape
    return replace(scene, boxes=replace(scene.boxes, shape=shape))


def test_sound_labels_are_left_as_they_are():
    assert fixes(traffic()) == []


@pytest.mark.parametrize("detectors", [("predictions",), ()])
@pytest.mark.parametrize(("seed", "lasting"), [(0, 0), (1, 0.7)])
def test_noisy_labels_become_rigid_objects_nearer_to_the_truth(seed, lasting, detectors):
    true = traffic(detectors=detectors)
    noisy = with_noise(true, seed, lasting)
    after, labels = mended(noisy), true.human
    lost = [1 - box_fit(s.boxes.shape[labels], true.boxes.shape[labels]).mean() for s in (noisy, after)]
    assert lost[1] < 0.65 * lost[0]
    for identity in np.unique(true.boxes.identity[labels]):
        assert np.ptp(after.boxes.shape[true.boxes.identity == identity, 3:6], axis=0).max() == 0
    assert fixes(after) == []


def test_an_added_box_has_the_size_of_its_labels_whatever_the_detector_draws():
    street = Street(40).park().add(20, 0, speed=4, labelled=[*range(10), *range(30, 40)])
    for row in street.rows[-60:]:
        if row["source"]:
            row["shape"] += [-0.4, 0.2, 0, -0.8, 0, 0, 0]
    (finding,) = fixes(street.scene())
    assert {proposal.dimensions for proposal in finding.proposals} == {CAR}
    expected = [(20 + 0.4 * frame, 0) for frame in range(10, 30)]
    assert [p.location[:2] for p in finding.proposals] == [pytest.approx(at, abs=0.06) for at in expected]


def test_ids_stay():
    street = Street(30).park().add(10, 0, speed=5, edit=spoil(range(15, 30), identity=77))
    assert fixes(street.scene()) == []


def test_tall_vehicles_that_the_detector_only_hints_at_are_not_cut_down():
    street, random = Street(20).park(30), np.random.default_rng(0)
    for number in range(5):
        size = np.multiply((5.6, 2.1, 2.5), random.uniform(0.95, 1.05, 3))
        street.add(12 + 9 * number, 12, size=size)
        for row in street.rows[-40:]:
            if row["source"]:
                pulled = 0.7 * (size - CAR)
                row["shape"] -= [pulled[0] / 2, 0, pulled[2] / 2, *pulled, 0]
    found = fit([scene := street.scene()], Settings()).score(scene).findings
    assert [finding.reason for finding in found if finding.score >= 0.5] == []
