"""What every finder is: candidates, a rule that scores them, and words for those that score high."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ..geometry import Array, transform_boxes
from ..loa import Groups, LogScore, Rule, TrackFeature
from ..scene import NONE, TrackedScene
from .norms import Norms


class Edits(NamedTuple):
    """Proposed edits of one sort, a row for each frame."""

    action: Literal["add", "change", "delete"]
    frame: Array
    shape: Array
    label: Sequence[str] | Array
    target: Array | None = None  # rows of the labels to change or delete
    identity_from: int = NONE


@dataclass(frozen=True)
class Draft:
    """A finding in terms of a scene's rows."""

    reason: str
    label: str
    rows: Array  # its boxes
    frame: Array  # the frames concerned, with...
    shape: Array  # ...the object's box in each...
    plainness: Array  # ...and how well each shows the mistake
    explains: Array  # rows whose oddities have this one cause
    edits: tuple[Edits, ...] = ()

    @classmethod
    def on_boxes(
        cls, scene: TrackedScene, rows: Array, plainness: Array, reason: str, label: str, **more: Any
    ) -> "Draft":
        more.setdefault("explains", rows)
        return cls(reason, label, rows, scene.frame[rows], scene.shape[rows], plainness, **more)


class Rater:
    """Rates candidates with a rule.

    Candidates are tracks with facts. The fact "target" (1, 0 or NaN) supervises the rule's weights.
    """

    name: str
    rule: Rule
    per_box = False
    """Whether each box gets a score, and a target, of its own."""
    learning: Literal["weights", "hidden", "rate", "tail", "nothing"] = "nothing"
    """With "hidden", mistakes are the candidates whose target is wrongly 0. With "rate", the factors
    are likelihood ratios, and only the share of tracks that have this mistake is learned.
    With "tail", they are also toned down as far as the user's sound tracks look odder than they should."""

    rate_multiple = 1.0

    def learn(self, scenes: Sequence[TrackedScene], norms: Norms) -> Any:
        """Tolerances of its own, as arrays or dataclasses of them."""
        return None

    def candidates(self, scene: TrackedScene, norms: Norms, learned: Any) -> Groups:
        raise NotImplementedError

    def targets(self, candidates: Groups, norms: Norms) -> Array:
        """For each candidate, or each box: 1, 0, or NaN for one not to learn from."""
        return candidates["target"]


class Gauge(Rater):
    """A rater whose total becomes a column, under its name, for the finders to build on."""


class Finder(Rater):
    """A rater of one kind of mistake. Only candidates with the fact "suspect" are reported."""

    kind: str

    def draft(self, candidates: Groups, position: int, norms: Norms) -> Draft:
        raise NotImplementedError


def fact_as_log_odds(
    name: str, unit: str = "", *points: tuple[float, float], weight: float = 1.0
) -> TrackFeature:
    """A feature for a fact that is log odds already, or gives them by a broken line through `points`."""
    line = LogScore(lambda tracks: np.interp(tracks[name], *np.array(points).T)) if points else LogScore()
    return TrackFeature(lambda tracks: tracks[name], name=name, unit=unit, distribution=line, weight=weight)


def frames_phrase(frames: Array) -> str:
    first, last = int(frames.min()), int(frames.max())
    return f"frame {first}" if first == last else f"frames {first}-{last}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def range_phrase(scene: TrackedScene, shape: Array) -> str:
    """Such as ", as near as 12 m"; nothing where the sensor's place is unknown."""
    nearest = np.hypot(shape[:, 0], shape[:, 1]).min()
    return f", {'as near as' if len(shape) > 1 else 'at'} {nearest:.0f} m" if scene.has_viewpoint else ""


def to_sensor(scene: TrackedScene, world: Array, frame: Array) -> Array:
    """World boxes in the coordinates of their frames."""
    return transform_boxes(world, np.linalg.inv(scene.world_from_frame[frame]))


def nearness(scene: TrackedScene, rows: Array) -> Array:
    """Plainness for a mistake that is the same in every frame: near, unhidden and detected is best."""
    boxes = scene.shape[rows]
    distance = np.hypot(boxes[:, 0], boxes[:, 1]) * scene.has_viewpoint
    return (
        -np.abs(distance - 12) / 30
        - np.nan_to_num(scene.columns["occlusion"][rows])
        + (scene.partner[rows] != NONE)
    )
