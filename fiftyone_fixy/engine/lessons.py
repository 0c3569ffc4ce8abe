"""What verdicts teach: a logistic regression on the traits of findings, on top of their rules' scores."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, logit

from ..checks.registry import fatal_kinds
from ..geometry import NDArrayFloat
from ..phrases import counted
from ..scene import NONE, Evidence, Finding, SceneResult

MAX_EXAMPLES = 2000
FACTOR = "verdicts on findings like it"

_SURE_LOG_ODDS = math.log(999)
_FLATTENING = 0.05  # of log odds beyond that
_NEGLIGIBLE = 0.01  # log odds
_EXTREME = 1e-9  # the nearest that a score comes to 0 or 1


@dataclass(frozen=True)
class Example:
    """A finding that was confirmed or dismissed."""

    origin: str  # the dataset in which it was judged
    kind: str
    label: str
    confirmed: bool
    log_odds: float  # by its rule alone
    traits: dict[str, float]


@dataclass(frozen=True)
class Lessons:
    """Without examples, it changes nothing."""

    examples: tuple[Example, ...] = ()

    def taught(self, origin: str, verdicts: Sequence[tuple[Finding, bool]]) -> "Lessons":
        """With these findings, and whether each was confirmed, in place of any earlier ones from `origin`."""
        wide = fatal_kinds()  # that one drive is sound says nothing of the next
        own = [
            Example(origin, f.kind, f.label, confirmed, _flattened(_by_its_rule(f)), dict(_traits(f)))
            for f, confirmed in verdicts
            if f.kind not in wide
        ]
        others = [example for example in self.examples if example.origin != origin]
        return Lessons(tuple([*others, *own][-MAX_EXAMPLES:]))

    def rescored(self, finding: Finding) -> Finding:
        """By these lessons alone, whatever others it was scored with before."""
        evidence = [part for part in finding.evidence if part.name != FACTOR]
        shift = (
            sum(self._weights.get(trait, 0.0) * size for trait, size in _traits(finding))
            if self.examples
            else 0
        )
        if abs(shift) < _NEGLIGIBLE and len(evidence) == len(finding.evidence):
            return finding
        log_odds = _by_its_rule(finding)
        if abs(shift) >= _NEGLIGIBLE:
            shift = _unflattened(_flattened(log_odds) + shift) - log_odds
            shift = float(np.clip(log_odds + shift, logit(_EXTREME), logit(1 - _EXTREME))) - log_odds
            evidence.append(Evidence(FACTOR, float(self._judged[finding.kind]), "verdicts", shift))
            log_odds += shift
        score = float(expit(log_odds))
        return replace(
            finding,
            score=score,
            priority=finding.priority * score / max(finding.score, _EXTREME),
            evidence=tuple(sorted(evidence, key=lambda part: -abs(part.contribution))),
        )

    def applied(self, result: SceneResult) -> SceneResult:
        """Every finding stays, so that it comes back if the verdicts are withdrawn."""
        if not (self.examples and result.findings):
            return result
        findings = list(map(self.rescored, result.findings))
        before, after = (np.array([f.score for f in each]) for each in (result.findings, findings))
        order = np.argsort(-after, kind="stable")
        gain, place = np.append(after / before.clip(_EXTREME), 1), np.append(np.argsort(order), NONE)
        return replace(
            result,
            findings=[findings[n] for n in order],
            box_score=(result.box_score * gain[result.box_finding]).clip(max=1),
            box_finding=place[result.box_finding],
        )

    def notes(self) -> list[str]:
        if not self.examples:
            return []
        return [f"Learned from {counted(len(self.examples), 'verdict')}."]

    @cached_property
    def _judged(self) -> Counter[str]:
        return Counter(example.kind for example in self.examples)

    @cached_property
    def _weights(self) -> dict[str, float]:
        """The likeliest under a standard normal prior. scikit-learn has no offset for the rule's score."""
        column_of: dict[str, int] = {}
        cells = [
            (size, row, column_of.setdefault(trait, len(column_of)))
            for row, example in enumerate(self.examples)
            for trait, size in example.traits.items()
        ]
        sizes, rows, columns = zip(*cells, strict=True)
        design = sparse.csr_array((sizes, (rows, columns)))
        offset, confirmed = np.array([(example.log_odds, example.confirmed) for example in self.examples]).T

        def loss(weights: NDArrayFloat) -> tuple[float, NDArrayFloat]:
            total = offset + design @ weights
            value = (np.logaddexp(0, total) - confirmed * total).sum() + weights @ weights / 2
            return value, design.T @ (expit(total) - confirmed) + weights

        fitted = optimize.minimize(loss, np.zeros(len(column_of)), jac=True, method="L-BFGS-B", tol=1e-6)
        return dict(zip(column_of, fitted.x.tolist(), strict=True))


def _traits(finding: Finding) -> Iterator[tuple[str, float]]:
    """What a false alarm may share with the next. A trait's size is its prior spread in log odds."""
    kind, label, scene = finding.kind, finding.label, finding.scene
    (x, y, _), (length, _, height) = finding.location, finding.dimensions
    yield kind, 0.7
    yield f"{kind}/class/{label}", 1.0
    yield f"{kind}/scene/{scene}", 0.5
    yield f"{kind}/scene/{scene}/{label}", 0.5
    yield f"{kind}/track/{finding.track}", 0.7
    for shift in (0.0, 0.5):  # two staggered grids, so that near values share a cell in one of them
        yield f"{kind}/size/{shift}/{_band(length, 1.3, shift)}/{_band(height, 1.3, shift)}", 0.6
        yield f"{kind}/place/{shift}/{math.floor(x / 4 + shift)}/{math.floor(y / 4 + shift)}", 0.7
        yield f"{kind}/range/{shift}/{_band(math.hypot(x, y), 1.5, shift)}", 0.3
    for name, value, _, contribution in (part for part in finding.evidence if part.name != FACTOR):
        yield f"{kind}/weight/{name}", 0.15 * min(max(contribution or 0.0, -4), 4)
        if value is not None:
            yield f"{kind}/value/{name}/{value > 0}/{_band(value, 2, 0)}", 0.3


def _band(value: float, ratio: float, shift: float) -> int:
    return math.floor(math.log(max(abs(value), 1e-3), ratio) + shift)


def _by_its_rule(finding: Finding) -> float:
    """Its log odds before any lesson."""
    taught = sum(part.contribution for part in finding.evidence if part.name == FACTOR)
    return float(logit(min(max(finding.score, _EXTREME), 1 - _EXTREME))) - taught


def _flattened(log_odds: float) -> float:
    """At either end, so that a few verdicts can move any score, yet the order stays."""
    bounded = min(max(log_odds, -_SURE_LOG_ODDS), _SURE_LOG_ODDS)
    return bounded + _FLATTENING * (log_odds - bounded)


def _unflattened(log_odds: float) -> float:
    bounded = min(max(log_odds, -_SURE_LOG_ODDS), _SURE_LOG_ODDS)
    return bounded + (log_odds - bounded) / _FLATTENING
