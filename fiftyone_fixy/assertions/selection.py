"""Choosing what to label next: BAL, a bandit over assertions, and its baselines."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..errors import FixyError
from ..geometry import NDArrayFloat

STRATEGIES = ("bal", "uniform", "random", "uncertainty")
FALLBACKS = ("random", "uncertainty")

_EXPLORED_SHARE = 0.25
LEAST_DROP = 0.01


class Choice(NamedTuple):
    row: int
    assertion: int | None  # the column that chose it, or None for random or uncertainty sampling


def firing_drops(earlier: NDArrayFloat, now: NDArrayFloat) -> NDArrayFloat:
    """By what share each assertion's firing rate fell; 0 where it rose or is unknown (NaN)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(1 - now / earlier, nan=0.0, neginf=0.0).clip(0)


def improves(drops: NDArrayFloat) -> bool:
    return bool((drops >= LEAST_DROP).any())


def choose(
    severity: NDArrayFloat,
    budget: int,
    random: np.random.Generator,
    strategy: str = "bal",
    drops: NDArrayFloat | None = None,
    uncertainty: NDArrayFloat | None = None,
    fallback: str = "random",
) -> list[Choice]:
    """Up to `budget` different rows of an (n, assertions) table of severities.

    `drops` is None in the first round. `uncertainty` has a value for each row, and is needed only for
    uncertainty sampling. The `fallback` also fills the budget when the flagged rows run out.
    """
    check_plan(budget, strategy, fallback)
    even = np.ones(severity.shape[1])
    draws: list[tuple[NDArrayFloat, bool]] = []  # for each: the assertions' weights, and whether by rank
    budget = min(budget, len(severity))
    if strategy == "uniform" or (strategy == "bal" and drops is None):
        draws = [(even, False)] * budget
    elif strategy == "bal" and drops is not None and improves(drops):
        explored = round(budget * _EXPLORED_SHARE)
        draws = [(drops, True)] * (budget - explored) + [(even, False)] * explored
    chosen = _from_assertions(severity, draws, random)

    rest = random.permutation(np.setdiff1d(np.arange(len(severity)), [choice.row for choice in chosen]))
    if (strategy if strategy in FALLBACKS else fallback) == "uncertainty":
        if uncertainty is None:
            raise FixyError("uncertainty sampling needs confidences")
        rest = rest[np.argsort(-uncertainty[rest], kind="stable")]
    return chosen + [Choice(int(row), None) for row in rest[: budget - len(chosen)]]


def check_plan(budget: int, strategy: str, fallback: str) -> None:
    if strategy not in STRATEGIES:
        raise FixyError(f"strategy must be one of {STRATEGIES}, not {strategy!r}")
    if fallback not in FALLBACKS:
        raise FixyError(f"fallback must be one of {FALLBACKS}, not {fallback!r}")
    if not isinstance(budget, int | np.integer) or budget < 1:
        raise FixyError(f"budget must be a whole number of samples from 1, not {budget!r}")


def _from_assertions(
    severity: NDArrayFloat, draws: list[tuple[NDArrayFloat, bool]], random: np.random.Generator
) -> list[Choice]:
    flagged = severity > 0
    left = flagged.sum(axis=0)
    queues = {
        (column, by_rank): iter(_shuffled(severity[:, column], by_rank, random))
        for column in range(severity.shape[1])
        for by_rank in (False, True)
    }
    chosen: dict[int, int] = {}
    for weight, by_rank in draws:
        if not left.any():
            break
        weight = weight * (left > 0) if weight[left > 0].any() else 1.0 * (left > 0)
        column = int(random.choice(len(weight), p=weight / weight.sum()))
        row = next(row for row in queues[column, by_rank] if row not in chosen)
        chosen[row] = column
        left -= flagged[row]
    return [Choice(row, column) for row, column in chosen.items()]


def _shuffled(severity: NDArrayFloat, by_rank: bool, random: np.random.Generator) -> list[int]:
    """The flagged rows, as if drawn one by one, evenly or in proportion to the rank of their severity."""
    rows = np.flatnonzero(severity > 0)
    weight = rankdata(severity[rows]) if by_rank else 1.0
    return rows[np.argsort(random.exponential(size=len(rows)) / weight)].tolist()


def doubt(confidence: NDArrayFloat, threshold: float) -> float:
    """A sample's uncertainty: minus the distance from the threshold of its nearest confidence."""
    distance = np.abs(confidence - threshold)
    return -float(distance[np.isfinite(distance)].min(initial=np.inf))
