"""Re-ranks findings from verdicts: a logistic regression on their traits, on top of the run's score."""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit

from ..geometry import NDArrayFloat
from ..scene import Finding

MAX_EXAMPLES = 2000
MIN_LOOKAHEAD = 500  # findings from this far down the queue can rise to the top
MAX_LOOKAHEAD = 10_000  # and one can sink this far

_SURE_LOG_ODDS = math.log(999)
_OVERALL = "overall"  # takes up a general optimism of the scores, which should move nothing


class Reranker:
    """Learned from findings and whether each was confirmed. Without any, it changes nothing."""

    def __init__(self, examples: Sequence[tuple[Finding, bool]] = ()) -> None:
        self._weights = _fit(examples[-MAX_EXAMPLES:]) if examples else {}

    def score(self, finding: Finding) -> float:
        if not self._weights:
            return finding.score
        shift = sum(self._weights.get(trait, 0.0) * size for trait, size in _traits(finding))
        return 1 / (1 + math.exp(min(-_log_odds(finding.score) - shift, 50)))

    def order(
        self, stream: Iterable[tuple[float, Iterable[Finding]]], by: str = "priority"
    ) -> Iterator[Finding]:
        """Findings by learned priority or score, reading no more than it must.

        The stream gives groups in falling order of a number that none of theirs exceeds.
        """
        waiting: list[tuple[float, int, Finding]] = []
        lookahead, arrivals = MIN_LOOKAHEAD if self._weights else 0, 0
        for ceiling, findings in stream:
            while len(waiting) > lookahead and (-waiting[0][0] >= ceiling or len(waiting) > MAX_LOOKAHEAD):
                yield heapq.heappop(waiting)[-1]
            for finding in findings:
                gain = self.score(finding) / finding.score if finding.score else 1.0
                heapq.heappush(waiting, (-getattr(finding, by) * gain, arrivals := arrivals + 1, finding))
        while waiting:
            yield heapq.heappop(waiting)[-1]


def _traits(finding: Finding) -> Iterator[tuple[Hashable, float]]:
    """What a false alarm may share with the next. A trait's size is its prior spread in log odds."""
    kind, label = finding.kind, finding.label
    (x, y, _), (length, _, height) = finding.location, finding.dimensions
    yield ("kind", kind), 0.7
    yield ("class", kind, label), 1.0
    yield ("scene", kind, finding.scene), 0.5
    yield ("class in scene", kind, label, finding.scene), 0.5
    yield ("track", finding.scene, finding.track), 0.7
    for shift in (0.0, 0.5):  # two staggered grids, so that near values share a cell in one of them
        yield ("size", shift, kind, _band(length, 1.3, shift), _band(height, 1.3, shift)), 0.6
        yield ("place", shift, kind, math.floor(x / 4 + shift), math.floor(y / 4 + shift)), 0.7
        yield ("range", shift, kind, _band(math.hypot(x, y), 1.5, shift)), 0.3
    for evidence in finding.evidence:
        yield ("weight", kind, evidence.name), 0.15 * min(max(evidence.contribution or 0.0, -4), 4)
        if evidence.value is not None:
            yield ("value", kind, evidence.name, evidence.value > 0, _band(evidence.value, 2, 0)), 0.3


def _band(value: float, ratio: float, shift: float) -> int:
    return math.floor(math.log(max(abs(value), 1e-3), ratio) + shift)


def _log_odds(score: float) -> float:
    """Flattened at either end, so that a few verdicts can move any score, yet the order stays."""
    score = min(max(score, 1e-15), 1 - 1e-15)
    exact = math.log(score / (1 - score))
    bounded = min(max(exact, -_SURE_LOG_ODDS), _SURE_LOG_ODDS)
    return bounded + 0.05 * (exact - bounded)


def _fit(examples: Sequence[tuple[Finding, bool]]) -> dict[Hashable, float]:
    """The likeliest weights under a standard normal prior. scikit-learn has no offset for the score."""
    column_of: dict[Hashable, int] = {}
    cells = [
        (size, row, column_of.setdefault(trait, len(column_of)))
        for row, (finding, _) in enumerate(examples)
        for trait, size in [(_OVERALL, 1.5), *_traits(finding)]
    ]
    sizes, rows, columns = zip(*cells, strict=True)
    design = sparse.csr_array((sizes, (rows, columns)))
    offset = np.array([_log_odds(finding.score) for finding, _ in examples])
    confirmed = np.array([outcome for _, outcome in examples], float)

    def loss(weights: NDArrayFloat) -> tuple[float, NDArrayFloat]:
        total = offset + design @ weights
        value = (np.logaddexp(0, total) - confirmed * total).sum() + weights @ weights / 2
        return value, design.T @ (expit(total) - confirmed) + weights

    fitted = optimize.minimize(loss, np.zeros(len(column_of)), jac=True, method="L-BFGS-B", tol=1e-6)
    return dict(zip(column_of, fitted.x.tolist(), strict=True))
