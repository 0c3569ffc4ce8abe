"""A spec says which rule scores each kind of finding, and how boxes are associated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from typing_extensions import Self

from ..checks import Check, Scorer, kinds, registered
from ..checks.paper import PAPER_RULES
from ..errors import FixyError
from ..loa import Feature, Rule
from ..tracking import Bundler, OverlapBundler


@dataclass(frozen=True)
class Spec:
    """`Spec(name, rules)` looks only for the kinds given. Start from `Spec.default()` to keep the rest."""

    name: str
    rules: Mapping[str, Rule | None]  # by kind; None stands for the built-in rule
    bundler: Bundler | None = None
    added: Mapping[str, tuple[Feature, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := (set(self.rules) - set(kinds())) | (set(self.added) - set(self.rules)):
            raise FixyError(f"Spec {self.name!r} has no kind {sorted(unknown)[0]!r}; the kinds are {kinds()}")

    @classmethod
    def default(cls, name: str = "default") -> Self:
        return cls(name, dict.fromkeys(kinds()))

    @classmethod
    def paper(cls) -> Self:
        return cls("paper", PAPER_RULES, OverlapBundler())

    def adding(self, kind: str, *features: Feature) -> Self:
        """The same, with these features in the rule for one kind."""
        return replace(self, added={**self.added, kind: (*self.added.get(kind, ()), *features)})

    def scorers(self, task: str) -> tuple[type[Scorer], ...]:
        """The signals and checks that run, in order."""
        of_task = [scorer for scorer in registered() if scorer.task == task]
        chosen = [s for s in of_task if not issubclass(s, Check) or s.kind in self.rules]
        if not any(issubclass(scorer, Check) for scorer in chosen):
            raise FixyError(f"Spec {self.name!r} has no rule for task={task!r}")
        return tuple(chosen)

    def rule_for(self, scorer: Scorer) -> Rule:
        if not isinstance(scorer, Check):
            return scorer.rule
        return (self.rules.get(scorer.kind) or scorer.rule).adding(*self.added.get(scorer.kind, ()))


def resolve_spec(spec: object) -> Spec:
    if spec is None or spec in ("default", "paper"):
        return Spec.paper() if spec == "paper" else Spec.default()
    if not isinstance(spec, Spec):
        raise FixyError(f"spec must be None, 'paper' or a Spec, not {spec!r}")
    return spec
