import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from fiftyone_fixy.geometry import (
    aligned_iou,
    footprint_corners,
    footprint_iou,
    nearby_pairs,
    transform_boxes,
)
from fiftyone_fixy.tracking.pairing import greedy_pairs, optimal_pairs

seeds = st.integers(0, 10**6)


def random_boxes(random, count=30):
    return random.uniform([-3, -3, 0, 0.3, 0.3, 1, -4], [3, 3, 1, 6, 3, 2, 4], (count, 7))


@pytest.mark.parametrize("iou", [footprint_iou, aligned_iou])
@pytest.mark.parametrize("origin_m", [0, 4.5e6])
def test_overlap_of_known_pairs(iou, origin_m):
    first = np.array([[0, 0, 0, 4, 2, 1, np.pi / 8], [0, 0, 0, 4, 2, 1, 0], [0, 0, 0, 4, 2, 1, 0]])
    second = np.array([[0, 0, 0, 4, 2, 1, np.pi / 8], [0, 0, 0, 4, 2, 1, np.pi / 2], [4, 0, 0, 4, 2, 1, 0]])
    away = [origin_m, origin_m, 0, 0, 0, 0, 0]
    assert iou(first + away, second + away) == pytest.approx([1, 1 / 3, 0], abs=1e-9)


@given(seeds)
def test_overlap_is_symmetric_and_survives_a_rigid_motion(seed):
    random = np.random.default_rng(seed)
    first, second = random_boxes(random), random_boxes(random)
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("z", random.uniform(-3, 3)).as_matrix()
    motion[:3, 3] = random.uniform(-1e3, 1e3, 3)
    moved = footprint_iou(transform_boxes(second, motion), transform_boxes(first, motion))
    assert moved == pytest.approx(footprint_iou(first, second), abs=1e-8)


@given(seeds, st.booleans())
def test_overlap_is_that_of_the_polygons(seed, on_a_grid):
    random = np.random.default_rng(seed)
    first, second = random_boxes(random), random_boxes(random)
    if on_a_grid:  # where edges and corners coincide
        first, second = (np.ceil(boxes) * [1, 1, 1, 1, 1, 1, np.pi / 2] for boxes in (first, second))
    shapes = [shapely.polygons(footprint_corners(boxes).round(12)) for boxes in (first, second)]
    shared, either = (shapely.area(join(*shapes)) for join in (shapely.intersection, shapely.union))
    iou = footprint_iou(first, second)
    assert iou == pytest.approx(shared / either, abs=1e-9)
    assert np.array_equal(iou == 0, shared == 0)


@given(seeds)
def test_the_quick_overlap_is_exact_for_equal_headings(seed):
    random = np.random.default_rng(seed)
    first, second = random_boxes(random), random_boxes(random)
    second[:, 6] = first[:, 6] + np.pi * random.integers(0, 2, len(first))
    assert aligned_iou(first, second) == pytest.approx(footprint_iou(first, second), abs=1e-8)


@given(seeds, st.sampled_from([20, 300]))
def test_nearby_pairs_are_those_that_comparing_all_would_give(seed, count):
    random = np.random.default_rng(seed)
    first, second = (random.uniform(-reach, reach, (count, 2)) @ [1, 1j] for reach in (40, 15))
    first_frame, second_frame = random.integers(0, 3, (2, count))
    near = (np.abs(first[:, None] - second) <= 4) & (first_frame[:, None] == second_frame)
    found = np.column_stack(nearby_pairs(first, first_frame, second, second_frame, 4))
    assert sorted(found.tolist()) == np.argwhere(near).tolist()


@given(seeds)
def test_pairing_matches_the_textbook_methods(seed):
    random = np.random.default_rng(seed)
    table = random.integers(1, 500, (7, 9)) / 4 * (random.random((7, 9)) < 0.35)
    first, second = np.nonzero(table)
    merit = table[first, second]
    assert merit[optimal_pairs(first, second, merit)].sum() == table[linear_sum_assignment(-table)].sum()
    taken = []
    for pair in np.argsort(-merit, kind="stable"):
        if first[pair] not in first[taken] and second[pair] not in second[taken]:
            taken.append(pair)
    assert greedy_pairs(first, second, merit).tolist() == sorted(taken)


def test_a_pile_makes_pairs_in_step_with_its_size_and_hides_no_neighbour():
    pile = np.append(np.full(2000, 0.5 + 0.5j), 2 + 0.5j)
    i, j = nearby_pairs(pile, np.zeros(len(pile), int), pile, np.zeros(len(pile), int), 3.0)
    assert len(i) < 20 * len(pile)
    assert set(i[j == 0]) == set(i[j == 2000]) == set(range(len(pile)))
