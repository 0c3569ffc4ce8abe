"""What every witness is: it learns from the labels, then measures each scene's boxes or finds its own."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..checks import Norms, Settings
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt
from ..loa import Groups
from ..scene import TrackedScene


class Sightings(NamedTuple):
    """Objects that a witness found by itself. They are tracked, and checked for missing labels."""

    looked: NDArrayBool  # (f,) the frames that it searched
    frame: NDArrayInt  # (m,)
    shape: NDArrayFloat  # (m, 7) in the coordinates of each frame
    class_index: NDArrayInt  # (m,) position in TrackedScene.classes
    confidence: NDArrayFloat  # (m,) the chance that it is something that people label
    # Once they are tracked: from their chains and each box's place among these, a better shape and class.
    refine: Callable[[Groups, NDArrayInt], tuple[NDArrayFloat, NDArrayInt]] | None = None
    columns: Mapping[str, NDArrayFloat] | None = None  # a row for each, as in Statement


@dataclass(frozen=True)
class Statement:
    """What a witness says of one scene."""

    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # a row for each box, for checks to read
    sightings: Sightings | None = None
    counts: Counter[str] = field(default_factory=Counter)  # for the run's summary


class Witness:
    name: str
    """What a model stores it under, and findings call it."""
    measures_sightings = False
    """Whether it also measures what other witnesses found by themselves. It is then asked after them."""
    learned: Any = None
    """What `learn` gave. Annotate it with your dataclass, and a saved model reads it back as one."""

    def __init__(self, settings: Settings, norms: Norms, learned: Any = None) -> None:
        self.settings, self.norms, self.learned = settings, norms, learned

    def attends(self, scene: TrackedScene) -> bool:
        """Whether it has anything to say of this scene. It is shown no others."""
        raise NotImplementedError

    def learn(self, scenes: Sequence[TrackedScene]) -> Any:
        """Numbers, arrays, or tuples, dicts and dataclasses of them. No scenes give the priors."""
        return None

    def observe(self, scene: TrackedScene) -> Statement:
        raise NotImplementedError


W = TypeVar("W", bound=type[Witness])

_REGISTERED: dict[str, type[Witness]] = {}


def register_witness(witness: W) -> W:
    _REGISTERED[witness.name] = witness
    return witness


def registered_witnesses() -> list[type[Witness]]:
    return sorted(_REGISTERED.values(), key=lambda witness: witness.measures_sightings)
