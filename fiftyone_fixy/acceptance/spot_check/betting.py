"""The statistics of a spot check: a weighted draw without replacement, and a confidence sequence for it.

For each share of faulty objects, two gamblers bet on every verdict at odds that are fair if that share is
true. One bets on more faults and one on fewer. Either multiplies their stake by 40 with a chance of at most
1 in 40, however long they play (Ville's inequality), so a share is ruled out once that happens.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt

CONFIDENCE = 0.95
MAX_DRAWS = 2000  # far more than anybody judges

# Denser draws on suspects hasten a rejection, but they slow an acceptance and are wasted on a poor ranking.
_MOST_EXTRA_WEIGHT = 7.0  # at a score of 1
_MOST_BY_SCORE = 0.3  # the share of the total weight that scores may add

# A gambler splits the stake among bets of several sizes, since the best one depends on the unknown truth.
_BETS_ON_FEWER = np.array([0.25, 0.5, 0.75, 0.95, 1.0])
_BETS_ON_MORE = np.array([0.25, 0.5, 1.0, 2.0, 4.0, 8.0])
_MOST_AT_RISK = 0.9  # of a stake, on one verdict
_WINNING_LOG = np.log(2 / (1 - CONFIDENCE))

_ROUNDING = 1e-9  # objects
_HALVINGS = 16
_FORECASTS = 41
_SUSPECT_WEIGHT = 3.0  # a forecast learns one rate of faults for objects above it, and one for the rest
_SUSPECTS_PRIOR, _OTHERS_PRIOR = (1.0, 1.0), (0.3, 20.0)  # as so many faulty and sound objects


def draw_order(scores: NDArrayFloat, rng: np.random.Generator) -> tuple[NDArrayInt, NDArrayFloat]:
    """The first objects of a weighted shuffle, and every object's weight, which is at least 1."""
    most = _MOST_BY_SCORE / (1 - _MOST_BY_SCORE)
    extra = scores**2  # so that the many faint suspicions in a clean delivery cost little
    weights = 1 + extra * (most / max(extra.mean(), most / _MOST_EXTRA_WEIGHT))
    return np.argsort(rng.exponential(size=len(scores)) / weights)[:MAX_DRAWS], weights


@dataclass(frozen=True)
class Urn:
    """The objects in the order drawn, and the totals of those that could have been.

    An unlabelled object is real only if it is faulty, so a false alarm never dilutes the share.
    Verdicts are (..., n) arrays over the first n draws: 1 for faulty, 0 for sound and NaN for neither.
    """

    weight: NDArrayFloat  # (..., draws)
    unlabelled: NDArrayBool  # (..., draws)
    total_weight: float
    total_labelled: int
    total_unlabelled: int

    def above(self, verdicts: NDArrayFloat, share: float) -> NDArrayBool:
        """(..., n) where the true share is shown to exceed this one. An open verdict counts as sound."""
        gain, fair, to_come, _ = self._odds(np.nan_to_num(verdicts, nan=0), share)
        bets = np.minimum(_BETS_ON_MORE, _MOST_AT_RISK / np.maximum(fair, _ROUNDING)[..., None])
        return _has_won(bets * gain[..., None]) | (to_come < -_ROUNDING)

    def within(self, verdicts: NDArrayFloat, share: float) -> NDArrayBool:
        """(..., n) where the true share is shown to be at most this one. An open verdict counts as faulty."""
        gain, _, to_come, room = self._odds(np.nan_to_num(verdicts, nan=1), share)
        return _has_won(-_BETS_ON_FEWER * gain[..., None]) | (to_come >= room - _ROUNDING)

    def interval(self, verdicts: NDArrayFloat) -> tuple[float, float]:
        """The shares that no verdict so far has ruled out."""
        low = _turning_point(lambda share: not self.above(verdicts, share).any())
        high = _turning_point(lambda share: bool(self.within(verdicts, share).any()))
        return min(low, high), max(low, high)

    def exact_share(self, verdicts: NDArrayFloat) -> float | None:
        """None unless every object has been judged."""
        if len(verdicts) < self.total_labelled + self.total_unlabelled or np.isnan(verdicts).any():
            return None
        return float(verdicts.sum() / (self.total_labelled + verdicts[self.unlabelled].sum()))

    def estimate(self, verdicts: NDArrayFloat) -> float | None:
        """The mean of the draws' own estimates: the faults before it, and what it says of the rest."""
        if not (settled := ~np.isnan(verdicts)).any():
            return None
        faulty, n = np.nan_to_num(verdicts), len(verdicts)
        counts = np.stack([faulty, faulty * self.unlabelled[:n]])
        totals = counts.cumsum(axis=1) - counts + counts * self._weight_left(n) / self.weight[:n]
        faults, missing = totals[:, settled].mean(axis=1)
        return float(faults / (self.total_labelled + missing))

    def verdicts_to_accept(self, verdicts: NDArrayFloat, threshold: float) -> int | None:
        """How many more it takes if all of them are sound. None if the draw is too short."""
        accepted = self.within(np.r_[verdicts, np.zeros(len(self.weight) - len(verdicts))], threshold)
        return max(int(accepted.argmax()) + 1 - len(verdicts), 0) if accepted.any() else None

    def verdicts_to_decide(self, verdicts: NDArrayFloat, threshold: float) -> int | None:
        """How many more it takes in the median of simulated sequels, once the open ones are settled.

        None if the draw is too short.
        """
        rng, n = np.random.default_rng(0), len(verdicts)
        suspect, chance = self.weight > _SUSPECT_WEIGHT, np.zeros((_FORECASTS, len(self.weight)))
        for group, (faulty, sound) in ((suspect, _SUSPECTS_PRIOR), (~suspect, _OTHERS_PRIOR)):
            seen = verdicts[group[:n]]
            chance[:, group] = rng.beta(
                faulty + (seen == 1).sum(), sound + (seen == 0).sum(), (_FORECASTS, 1)
            )
        sequels = (rng.random(chance.shape) < chance).astype(float)
        sequels[:, :n] = np.where(np.isnan(verdicts), sequels[:, :n], verdicts)
        decided = self.above(sequels, threshold) | self.within(sequels, threshold)
        median = np.median(np.where(decided.any(axis=1), decided.argmax(axis=1) + 1, np.inf))
        return max(int(median) - n, 0) if np.isfinite(median) else None

    def _weight_left(self, n: int) -> NDArrayFloat:
        """Before each draw."""
        weight = self.weight[..., :n]
        return self.total_weight - weight.cumsum(axis=-1) + weight

    def _odds(self, faulty: NDArrayFloat, share: float) -> tuple[NDArrayFloat, ...]:
        """If the share were true: each draw's payoff less the fair one, and the fair one. Then, after each
        draw, the faults still to come and the room for them.

        A share s means that faulty labelled objects + (1 - s) x missing objects = s x labelled objects.
        """
        n = faulty.shape[-1]
        size = 1 - share * self.unlabelled[..., :n]
        faults = faulty * size
        to_come = share * self.total_labelled - faults.cumsum(axis=-1)
        room = self.total_labelled + (1 - share) * self.total_unlabelled - size.cumsum(axis=-1)
        fair = np.clip((to_come + faults) / self._weight_left(n), 0, 1)
        return faults / self.weight[..., :n] - fair, fair, to_come, room


def _has_won(returns: NDArrayFloat) -> NDArrayBool:
    """(..., n) from the return of each draw and bet, (..., n, bets)."""
    with np.errstate(divide="ignore"):  # a bet may lose all
        log_wealth = np.log1p(returns).cumsum(axis=-2)
    return logsumexp(log_wealth, axis=-1) - np.log(returns.shape[-1]) >= _WINNING_LOG


def _turning_point(holds: Callable[[float], bool]) -> float:
    """The share from which it holds."""
    if holds(0.0):
        return 0.0
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return (low + high) / 2
