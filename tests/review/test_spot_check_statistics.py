"""The interval holds the truth at every moment, whatever the scores and whatever is left open."""

import numpy as np
import pytest

from fiftyone_fixy.acceptance.spot_check.betting import Urn, draw_order

OBJECTS, CHECKS = 400, 200
FAULTY = np.arange(OBJECTS) < 40
RANKINGS = {"good": 0.9 * FAULTY, "reversed": 0.9 * ~FAULTY, "none": np.zeros(OBJECTS)}


def simulate(scores, faulty=FAULTY, unlabelled=None, checks=CHECKS):
    unlabelled = np.zeros(len(scores), bool) if unlabelled is None else unlabelled
    rng = np.random.default_rng(0)
    weights = draw_order(scores, rng)[1]
    order = np.array([draw_order(scores, rng)[0] for _ in range(checks)]).squeeze()
    urn = Urn(weights[order], unlabelled[order], weights.sum(), (~unlabelled).sum(), unlabelled.sum())
    return urn, faulty[order].astype(float)


def ever_wrong(urn, verdicts, truth):
    return (urn.above(verdicts, truth) | urn.within(verdicts, truth - 1e-6)).any(axis=1).mean()


@pytest.mark.parametrize("ranking", RANKINGS)
def test_the_truth_is_seldom_ruled_out_at_any_time(ranking):
    assert ever_wrong(*simulate(RANKINGS[ranking]), 0.1) <= 0.05


@pytest.mark.parametrize("skipped", [0, 1])
def test_skipping_one_side_cannot_tilt_it(skipped):
    urn, verdicts = simulate(RANKINGS["good"])
    assert ever_wrong(urn, np.where(verdicts == skipped, np.nan, verdicts), 0.1) <= 0.05


def test_false_alarms_do_not_dilute_the_share():
    unlabelled = (np.arange(OBJECTS) < 10) | (np.arange(OBJECTS) >= 200)  # 10 missing, and 200 ghosts
    assert ever_wrong(*simulate(0.5 * unlabelled, unlabelled=unlabelled), 40 / 200) <= 0.05
    urn, verdicts = simulate(0.5 * unlabelled, unlabelled=unlabelled, checks=1)
    assert urn.interval(verdicts) == pytest.approx((0.2, 0.2), abs=1e-4)


def test_a_good_ranking_halves_the_cost_of_rejecting():
    good, none = (
        urn.above(verdicts, 0.05).argmax(axis=1).mean()
        for urn, verdicts in map(simulate, (RANKINGS["good"], RANKINGS["none"]))
    )
    assert good < none / 2


def test_the_interval_only_narrows_and_the_estimate_undoes_the_weights():
    urn, verdicts = simulate(RANKINGS["good"], checks=1)
    lows, highs = np.array([urn.interval(verdicts[:n]) for n in range(0, OBJECTS, 50)]).T
    assert (np.diff(lows) >= 0).all() and (np.diff(highs) <= 0).all()
    assert lows[0] == 0 and highs[0] == pytest.approx(1, abs=1e-4)
    assert verdicts[:100].mean() > 0.2 and urn.estimate(verdicts[:100]) == pytest.approx(0.1, abs=0.03)


def test_the_cost_that_is_told_at_the_start_is_what_a_clean_delivery_takes():
    urn, verdicts = simulate(np.zeros(OBJECTS), np.zeros(OBJECTS, bool), checks=1)
    cost = urn.verdicts_to_accept(verdicts[:0], 0.05)
    assert urn.interval(verdicts[:cost])[1] <= 0.05 < urn.interval(verdicts[: cost - 1])[1]
    assert urn.verdicts_to_decide(verdicts[:50], 0.05) == cost - 50
