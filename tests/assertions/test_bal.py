from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiftyone_fixy.assertions.selection import STRATEGIES, choose, firing_drops


def table(*sizes):
    """Each assertion flags rows of its own, with rising severity; 1,000 more rows are clean."""
    severity = np.zeros((sum(sizes) + 1000, len(sizes)))
    for column, end in enumerate(np.cumsum(sizes)):
        severity[end - sizes[column] : end, column] = np.arange(1, sizes[column] + 1)
    return severity


def shares(choices):
    return {column: count / len(choices) for column, count in Counter(c.assertion for c in choices).items()}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_first_round_is_uniform_over_assertions_however_often_they_fire(random):
    assert shares(choose(table(20_000, 1_000), 1_000, random)) == pytest.approx({0: 0.5, 1: 0.5}, abs=0.04)


def test_later_rounds_follow_the_drops_and_explore_with_a_quarter(random):
    choices = choose(table(5_000, 5_000, 5_000), 2_000, random, drops=np.array([0.3, 0.1, 0.0]))
    expected = {0: 0.75 * 0.75 + 0.25 / 3, 1: 0.75 * 0.25 + 0.25 / 3, 2: 0.25 / 3}
    assert shares(choices) == pytest.approx(expected, abs=0.03)


def test_samples_are_drawn_in_proportion_to_rank_not_to_severity(random):
    severity = np.array([[1.0], [2.0], [1e6]])
    firsts = Counter(choose(severity, 1, random, drops=np.array([0.5]))[0].row for _ in range(1200))
    assert [firsts[row] / 1200 for row in range(3)] == pytest.approx([1 / 6, 2 / 6, 3 / 6], abs=0.04)


def test_it_falls_back_when_every_drop_is_under_one_percent(random):
    severity, drops = table(50, 50), np.array([0.009, 0.0])
    assert shares(choose(severity, 20, random, drops=drops)) == {None: 1}
    doubts = np.arange(len(severity), dtype=float)
    chosen = choose(severity, 2, random, drops=drops, uncertainty=doubts, fallback="uncertainty")
    assert [choice.row for choice in chosen] == [1099, 1098]


def test_drops_are_relative_and_never_negative():
    drops = firing_drops(np.array([0.2, 0.1, 0.0, 0.0, np.nan]), np.array([0.1, 0.3, 0.0, 0.1, 0.1]))
    assert drops.tolist() == [0.5, 0, 0, 0, 0]


@given(st.integers(0, 1000), st.integers(1, 40), st.sampled_from(STRATEGIES), st.booleans())
def test_the_budget_is_met_and_nothing_is_chosen_twice(seed, budget, strategy, first):
    random = np.random.default_rng(seed)
    severity = random.integers(1, 4, (25, 3)) * (random.random((25, 3)) < 0.2)
    drops = None if first else random.random(3) * random.integers(0, 2, 3)
    choices = choose(severity, budget, random, strategy, drops, random.random(25))
    assert len({choice.row for choice in choices}) == len(choices) == min(budget, 25)
    assert all(column is None or severity[row, column] > 0 for row, column in choices)
