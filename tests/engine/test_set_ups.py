"""Sound labels beyond a roof lidar in traffic, and the mistakes that must still be found there."""

from dataclasses import replace

import numpy as np
import pytest
from street import Street, audit, findings, kinds

BUS = (2.6, 3.2)


def lifted(street, by_m):
    """Raises the object that was added last, in every source."""
    for row in street.rows[street.counted :]:
        row["shape"][2] += by_m
    street.counted = len(street.rows)


def shelves(missed=None):
    street = Street(ego_mps=1)
    street.counted = 0
    for number in range(24):
        bay, level = divmod(number, 3)
        size = street.random.normal([1.2, 0.8, 1.0], 0.02)
        street.add(3 + 2 * bay, 2.5, size=size, label="crate", labelled=() if number == missed else None)
        lifted(street, 1.3 * level)
    return street


def test_crates_above_one_another_are_each_their_own_object():
    assert kinds(shelves(), 0.5) == []
    (finding,) = findings(shelves(missed=10), 0.5)
    assert finding.kind == "missing_track" and finding.location[2] == pytest.approx(0, abs=0.1)


def test_a_car_that_rides_on_a_lorry_is_no_duplicate():
    street = Street().park().add(20, 0, speed=8, size=(9, 2.5, 1.3), label="lorry")
    street.counted = len(street.rows)
    lifted(street.add(19, 0, speed=8), 1.3)
    assert kinds(street, 0.5) == []


@pytest.mark.parametrize("parts_are", ["labelled", "detected"])
def test_a_bendy_bus_may_be_one_box_or_two(parts_are):
    whole_is = "detected" if parts_are == "labelled" else "labelled"
    street = Street().park().add(20, 0, speed=3, size=(18, *BUS), label="bus", **{parts_are: ()})
    for x, length in [(23.6, 10.8), (14.4, 6.8)]:
        street.add(x, 0, speed=3, size=(length, *BUS), label="bus", **{whole_is: ()})
    assert kinds(street, 0.5) == []


def test_two_cars_in_one_box_are_still_a_mistake():
    street = Street().park().add(20, 0, size=(9.4, 1.8, 1.5), detected=())
    assert kinds(street.add(17.6, 0, labelled=()).add(22.4, 0, labelled=()), 0.5)


def in_order(counts):
    return not any("do not follow one another" in text for text in counts)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_frames_are_not_linked(seed):
    street, random = Street(frames=50, poses=False), np.random.default_rng(seed)
    for frame in range(50):
        for place in random.permutation(20)[:5]:
            x, y = random.normal([8 + 7 * (place // 4), 4 * (place % 4) - 6], [1, 0.2])
            size = random.normal([4.4, 1.8, 1.5], [0.3, 0.1, 0.1])
            street.add(x, y, size=size, labelled=[frame], detected=[frame], identity=-1)
    result, _ = audit(street)
    assert not in_order(result.counts) and all(finding.score < 0.5 for finding in result.findings)


@pytest.mark.parametrize(("fps", "ego_mps"), [(10, 0), (10, 12), (1, 6)])
def test_a_drive_without_ids_or_poses_is_a_sequence(fps, ego_mps):
    scene = Street(fps=fps, ego_mps=ego_mps, poses=False).park(30, identity=-1).scene()
    redrawn = scene.boxes.shape * np.random.default_rng(0).normal(
        1, [0, 0, 0, 0.01, 0.01, 0.01, 0], (len(scene.boxes), 7)
    )
    assert in_order(audit(replace(scene, boxes=replace(scene.boxes, shape=redrawn)))[0].counts)
