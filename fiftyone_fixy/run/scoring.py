"""The online phase for one scene: read, score, write. This is what a worker runs."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from .. import __version__
from ..dataset.claims import Claim
from ..dataset.connection import Address
from ..dataset.reading import ScenePlan, StoredScene, read_scene
from ..dataset.stamps import is_stamped, scene_stamp, with_counts
from ..engine import Model, Settings, mend_scene
from ..errors import FixyError
from ..scene import Scene, SceneResult

Scorer = Callable[[Scene], SceneResult]

ATTEMPTS = 3
UNCHANGED = "scenes unchanged, so left as they were"
REDONE = "scenes edited during the run, so scored again"
SKIPPED = "samples skipped because they kept being edited"

# Threads are for waiting on the database. They score in turn, so a user's features need not be thread-safe.
_SCORING = threading.Lock()


def fixes_in(scene: Scene, model: Model, settings: Settings) -> SceneResult:
    """Mending's scorer: the findings whose fixes need no verdict. It scores no box."""
    return SceneResult(mend_scene(scene, model, settings), np.zeros(0), np.zeros(0, object), np.zeros(0, int))


@dataclass
class Tally:
    """What was done, for one scene or summed over many."""

    scenes: int = 0
    samples: int = 0
    boxes: int = 0
    findings: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    cloud_faults: list[str] = field(default_factory=list)  # each scene's first
    failures: Counter[tuple[str, str]] = field(default_factory=Counter)  # see SceneResult

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class SceneJob:
    """All that scoring a scene needs. It pickles, and doing a scene twice does no harm."""

    address: Address
    claim: Claim
    score: Scorer
    write: Callable[..., int]  # as `write_scene` with its key given
    recipe: str = ""  # a digest of all that the results depend on, apart from the scene
    scene_recipes: Mapping[str, str] = field(default_factory=dict)  # by name, what else a scene's depend on
    changed_only: bool = False

    def check_worker(self, piece: ScenePlan, version: str) -> None:
        """Fails where this job could not be done, or would give other results."""
        if version != __version__:
            raise FixyError(f"they have fiftyone-fixy {__version__}, and this process has {version}")
        self.claim.check(self.address.collection(piece).database)

    def run(self, piece: ScenePlan, stored: StoredScene | None = None) -> Tally:
        """`stored` is the scene, where it has been read already."""
        collection, key = self.address.collection(piece), self.claim.key
        for attempt in range(ATTEMPTS):
            if stored is None or attempt:
                stored = read_scene(collection, piece)
            if not stored.scene.frames.in_view.any():
                return Tally(counts=stored.counts)
            stamp = self.recipe and scene_stamp(stored, self.recipe + self.scene_recipes.get(piece.name, ""))
            if self.changed_only and not attempt and is_stamped(collection, stored, key, stamp):
                return Tally(counts=Counter({UNCHANGED: 1}))
            with _SCORING:
                result = self.score(stored.scene)
            self.claim.check(collection.database)
            skipped = self.write(
                collection, stored, result, with_counts(stamp, stored.counts + result.counts)
            )
            if not skipped:
                break
        assert stored is not None
        frames, pooled = stored.scene.frames, stored.plan.pooled_from
        return Tally(
            scenes=1 if pooled is None else len({name for name, _, _ in pooled}),
            samples=max(len(set(frames.sample_id[frames.in_view])) - skipped, 0),
            boxes=int(stored.scene.boxes.in_view.sum()),
            findings=Counter(finding.kind for finding in result.findings),
            counts=stored.counts + result.counts + Counter({REDONE: int(attempt > 0), SKIPPED: skipped}),
            cloud_faults=sorted(stored.cloud_faults)[:1],
            failures=result.failures,
        )
