"""What verdicts teach: a logistic regression on the traits of findings, on top of their rules' scores."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, logit

from ..checks.registry import fatal_kinds
from ..geometry import NDArrayFloat
from ..phrases import counted
from ..scene import NONE, Evidence, Finding, SceneResult
from .doubt import DOUBTS

MAX_EXAMPLES = 2000
FACTOR = "verdicts on findings like it"

_SURE_LOG_ODDS = math.log(50)
_FLATTENING = 0.1  # of log odds beyond that
_NOTED, _MOST_NOTED = 0.3, 4  # a shift in log odds that the summary tells of, and how many
_NEGLIGIBLE = 0.01  # log odds
_EXTREME = 1e-9  # the nearest that a score comes to 0 or 1


@dataclass(frozen=True)
class Example:
    """A finding that was confirmed or dismissed."""

    origin: str  # the dataset in which it was judged
    finding_id: str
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
            Example(origin, f.id, f.kind, f.label, confirmed, _flattened(_by_its_rule(f)), dict(_traits(f)))
            for f, confirmed in verdicts
            if f.kind not in wide
        ]
        # A clone of a dataset brings both its verdicts and the model that they taught.
        again = {(example.finding_id, example.log_odds) for example in own}
        others = [e for e in self.examples if e.origin != origin and (e.finding_id, e.log_odds) not in again]
        return Lessons(tuple([*others, *own][-MAX_EXAMPLES:]))

    def rescored(self, finding: Finding) -> Finding:
        """By these lessons alone, whatever others it was scored with before."""
        evidence = [part for part in finding.evidence if part.name != FACTOR]
        shift = self._shift(_traits(finding)) if self._judged[finding.kind] else 0.0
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
        """Which findings now rank otherwise, for the summary."""
        groups = defaultdict(list)
        for example in self.examples:
            groups[example.kind, example.label].append(example)
        changes = []
        for (kind, label), own in sorted(groups.items(), key=lambda group: -len(group[1])):
            shift = np.mean([self._shift(example.traits.items()) for example in own])
            if abs(shift) > _NOTED:
                confirmed = sum(example.confirmed for example in own)
                weak = {
                    t: self._weights[t] for e in own for t in e.traits if t.startswith(_weak_in(kind, ""))
                }
                weakest = min(weak, key=weak.__getitem__, default=None) if shift < 0 else None
                changes.append(
                    f"{kind} on {label} ranks {'lower' if shift < 0 else 'higher'} "
                    f"({len(own) - confirmed} dismissed, {confirmed} confirmed)"
                    + (
                        f', most where "{weakest.removeprefix(_weak_in(kind, ""))}" speaks against it'
                        if weakest
                        else ""
                    )
                )
        told = "; ".join(changes[:_MOST_NOTED]) or "they agree with the scores"
        return [f"Learned from {counted(len(self.examples), 'verdict')}: {told}."] if self.examples else []

    def _shift(self, traits: Iterable[tuple[str, float]]) -> float:
        return sum(self._weights.get(trait, 0.0) * size for trait, size in traits)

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
    """What a false alarm may share with the next. A trait's size is its prior spread in log odds.

    A dismissal is put down to the finding's weak points first, so one without them is hardly touched.
    """
    kind, label = finding.kind, finding.label
    (x, y, _), (length, _, height) = finding.location, finding.dimensions
    yield kind, 0.4
    yield f"{kind}/class/{label}", 0.7
    yield f"{kind}/scene/{finding.scene}/{label}", 0.5
    frames = _band(finding.frames[1] - finding.frames[0] + 1, 3, 0)
    yield f"{kind}/track/{finding.track}/{frames}", 0.7  # far longer damage to that object is news
    for shift in (0.0, 0.5):  # two staggered grids, so that near values share a cell in one of them
        size = f"{_band(length, 1.3, shift)}/{_band(height, 1.3, shift)}"
        yield f"{kind}/size/{label}/{shift}/{size}", 0.6
        yield f"{kind}/place/{shift}/{math.floor(x / 4 + shift)}/{math.floor(y / 4 + shift)}", 0.7
        yield f"{kind}/range/{shift}/{_band(math.hypot(x, y), 1.5, shift)}", 0.25
    for name, value, _, contribution in (e for e in finding.evidence if e.name not in (FACTOR, *DOUBTS)):
        if (contribution or 0) < 0:
            yield _weak_in(kind, name), 0.8 * math.tanh(-contribution)
        else:
            yield f"{kind}/strong/{label}/{name}", 0.1 * min(contribution or 0, 4)
        if value is not None:
            yield f"{kind}/value/{label}/{name}/{value > 0}/{_band(value, 2, 0)}", 0.15


def _weak_in(kind: str, factor: str) -> str:
    return f"{kind}/weak/{factor}"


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
