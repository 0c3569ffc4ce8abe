"""What every check is: candidates, a rule that scores them, and words and a fix for those that score high."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Literal

from ..estimate import label_tracks
from ..geometry import NDArrayFloat, NDArrayInt
from ..loa import Contrast, Groups, LogScore, PriorCurve, Rule, TrackFeature
from ..scene import TrackedScene
from .drafts import Draft
from .norms import Norms
from .settings import Settings


class Stage(IntEnum):
    """Checks run from cause to symptom: a duplicate also looks spurious, and traded ids look like a jump."""

    SCENE = 10
    FRAME = 20
    DUPLICATE = 30
    IDENTITY = 40
    CLASS = 50
    EXISTENCE = 60
    BOX = 70
    MISSING = 80
    OTHER = 90


class Scorer:
    """Scores candidates with a rule. Candidates are groups of boxes, with any facts measured on them."""

    name: str
    """What a model stores it under."""
    task = "labels"
    stage: int
    rule: Rule
    per_box = False
    """Whether each box gets a score, and a target, of its own."""
    learning: Literal["weights", "hidden", "rate", "nothing"] = "nothing"
    """How the rule is fitted. "weights": to `targets`. "hidden": the same, where mistakes are the candidates
    whose target is wrongly 0. "rate": factors are likelihood ratios, and only the share of tracks with this
    mistake is learned."""
    plainness: Callable[..., NDArrayFloat] | None = None
    """With "hidden" learning: a method that ranks the examples by how hard they are to overlook."""
    learned: Any = None
    """What `learn` gave. A saved model reads it back as a dataclass like the priors, or as annotated here."""

    def __init__(self, settings: Settings, norms: Norms, learned: Any = None) -> None:
        self.settings, self.norms, self.learned = settings, norms, learned

    def learn(self, scenes: Sequence[TrackedScene]) -> Any:
        """Numbers, arrays, or tuples, dicts and dataclasses of them. A scene without boxes gives priors."""
        return None

    def candidates(self, scene: TrackedScene) -> Groups:
        return label_tracks(scene)

    def targets(self, candidates: Groups) -> NDArrayFloat:
        """For each candidate, or each box: 1, 0, or NaN for one not to learn from."""
        return candidates["target"]


class Signal(Scorer):
    """Its total becomes a column of the scene, under its name, for checks to build on."""

    stage = 0


class Check(Scorer):
    """Finds one kind of mistake. Candidates whose fact "suspect" is False are only learned from."""

    kind: str
    """Also its name, unless several checks share the kind."""
    stage: int = Stage.OTHER
    fatal = False
    """Whether one finding fails the gate, however many mistakes are allowed."""
    discounted_by_share = False
    """Whether earlier findings explain a candidate by the share of its boxes, or else by any one of them."""
    least_rate = 0.0
    """With "hidden" learning: the share assumed to have this mistake, unless the plainest reveal more."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls) and "name" not in vars(cls):
            cls.name = cls.kind

    def shortlist(self, candidates: Groups, score: NDArrayFloat) -> Groups:
        """The same candidates once they are scored, for a check that then drops or merges some."""
        return candidates

    def prepare(self, candidates: Groups, reported: NDArrayInt) -> Groups:
        """The same with what the drafts of those at these positions need, if it is quicker found at once."""
        return candidates

    def draft(self, candidate: Groups) -> Draft:
        """The finding for one candidate, whose facts and reductions are plain values."""
        raise NotImplementedError(f"{type(self).__name__} must define draft(self, candidate)")

    def symptoms(self, candidates: Groups, position: int) -> NDArrayInt:
        """The rows on which an earlier finding would explain this candidate too."""
        return candidates.rows_of(position)

    def unchecked(self, scene: TrackedScene) -> Counter[str]:
        """What it could not judge, by description, for the summary."""
        return Counter()


def fact(id: str, name: str, unit: str, judge: PriorCurve | Contrast | LogScore, **more: Any) -> TrackFeature:
    """A feature for what `candidates` measured and keeps under `id`. Findings show it as `name`."""
    return TrackFeature(lambda tracks: tracks[id], id=id, name=name, unit=unit, distribution=judge, **more)
