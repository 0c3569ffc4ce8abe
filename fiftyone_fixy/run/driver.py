"""The one way in which a job goes: plan, prepare a scorer, map it over the scenes, and finish."""

import gc
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from typing import Generic, TypeVar

from fiftyone.core.collections import SampleCollection

from .. import __version__
from ..collector import collector_on_new_objects
from ..dataset.claims import Claim
from ..dataset.connection import Address
from ..dataset.lifecycle import open_run
from ..dataset.names import RunFields
from ..dataset.queries import pin_view, widen_key_frames
from ..dataset.reading import Plan, ScenePlan, StoredScene
from ..dataset.runs import RunRecord
from ..dataset.writing import write_scene
from ..options import RunOptions, WorkerOptions
from ..phrases import counted
from .progress import Progress, Step, logger, run_steps
from .results import Results
from .scoring import SceneJob, Scorer, Tally
from .summary import Summary
from .workers import Pool, Workers

Outcome = TypeVar("Outcome")

PREPARING_SHARE = 0.1  # of the progress bar


@dataclass
class Scoring:
    """What a job does to each scene. `score` and `write` pickle, for workers."""

    score: Scorer
    write: Callable[..., int]  # see SceneJob
    recipe: str = ""  # changes whenever `score` would answer otherwise. Without one, scenes get no stamp.
    scene_recipes: Mapping[str, str] = field(default_factory=dict)  # the same for single scenes, by name
    # In this process, the scenes that fitting read and its scorer, which has linked them already.
    read: dict[ScenePlan, StoredScene] = field(default_factory=dict)
    score_here: Scorer | None = None
    stays_here: frozenset[ScenePlan] = frozenset()  # fitting read their clouds, so no worker should again


class Driver(ABC, Generic[Outcome]):
    """Making one checks the input and writes nothing. Iterating does the work and sets `results`."""

    results: Outcome
    _plan: Plan
    _own_code = False  # the user's, which may not pickle
    _changed_only = False
    _done_as = "Scored"

    def __init__(self, samples: SampleCollection, options: WorkerOptions) -> None:
        self._started = time.perf_counter()
        self._samples, self._workers = samples, Workers(options.num_workers, options.dask)

    @property
    def n_samples(self) -> int:
        return self._plan.n_samples

    def __iter__(self) -> Generator[Step, None, Outcome]:
        with (
            collector_on_new_objects(),
            self._holding() as claim,
            self._workers.start(self._plan, self._own_code) as pool,
        ):
            scoring = yield from self._prepare()
            recipe = scoring.recipe and blake2b(f"{__version__} {scoring.recipe}".encode()).hexdigest()
            job = SceneJob(
                Address.of_fiftyone(),
                claim,
                scoring.score,
                scoring.write,
                recipe,
                scoring.scene_recipes,
                self._changed_only,
            )
            pool.check(partial(job.check_worker, self._plan.scenes[0], __version__))
            self._begin()
            tally = yield from self._map(pool, job, scoring)
            self.results = self._finish(tally)
        yield Step(1.0, "Done")
        return self.results

    def run(self, progress: Progress) -> Outcome:
        """Takes all the steps under a progress bar, and shows the summary."""
        results = run_steps(iter(self), self.n_samples, progress)
        if progress is not False:
            logger.info("%s", getattr(results, "summary", results))
        return results

    @abstractmethod
    def _holding(self) -> AbstractContextManager[Claim]:
        """Makes this job the only writer of its fields."""

    @abstractmethod
    def _prepare(self) -> Generator[Step, None, Scoring]:
        """Writes nothing."""

    @abstractmethod
    def _begin(self) -> None:
        """Declares the fields."""

    @abstractmethod
    def _finish(self, tally: Tally) -> Outcome: ...

    def _map(self, pool: Pool, job: SceneJob, scoring: Scoring) -> Generator[Step, None, Tally]:
        here, pieces, tally = replace(job, score=scoring.score_here or job.score), [], Tally()
        for piece in sorted(self._plan.scenes, key=lambda piece: -piece.n_boxes):  # or a long one ends alone
            if piece in scoring.stays_here and not pool.shares_memory:
                tally += here.run(piece, scoring.read.pop(piece))
            else:
                pieces.append(piece)
        if pool.shares_memory:
            job = here
        else:  # workers read and link for themselves, so what fitting holds can go
            scoring.read, scoring.score_here, here = {}, None, job
            gc.collect()
        tasks = (partial(job.run, piece, scoring.read.pop(piece, None)) for piece in pieces)
        with closing(pool.run(tasks)) as tallies:
            for done, scene_tally in enumerate(tallies, start=1):
                tally += scene_tally
                fraction = PREPARING_SHARE + (1 - PREPARING_SHARE) * done / (len(pieces) + 1)
                yield Step(fraction, f"{self._done_as} {done:,} of {counted(len(pieces), 'scene')}")
        return tally


class KeyedRun(Driver[Results]):
    """A job whose findings are stored under a key: an audit, or a run of assertions."""

    _model_json: str | None = None

    def __init__(self, samples: SampleCollection, options: RunOptions) -> None:
        super().__init__(samples, options)
        self._key, self._changed_only = RunFields(options.key).key, options.changed_only

    def _adopt(self, plan: Plan, record: RunRecord, own_code: bool) -> None:
        """Ends a subclass's `__init__`."""
        wider = widen_key_frames(self._samples, plan, self._key)
        self._plan, self._on_key_frames = (wider or plan).pooled(), wider is not None
        self._record, self._own_code = record, own_code

    @abstractmethod
    def _notes(self, tally: Tally) -> list[str]:
        """For the summary."""

    @contextmanager
    def _holding(self) -> Iterator[Claim]:
        with open_run(self._samples, self._record) as self._run:
            yield self._run.claim

    def _scoring(self, score: Scorer, recipe: str) -> Scoring:
        record = self._run.record
        write = partial(write_scene, key=self._key, severities=record.extra_fields)
        return Scoring(score, write, json.dumps([recipe, record.settings], sort_keys=True))

    def _begin(self) -> None:
        self._run.begin(self._model_json, keep_view=self._on_key_frames)

    def _finish(self, tally: Tally) -> Results:
        notes = [*self._notes(tally), *self._plan.notes, *sorted(tally.cloud_faults)[:1]]
        if self._run.unfinished_elsewhere:
            notes.append(
                "The results are still incomplete: an earlier run on another view was stopped part-way. "
                "Run on that view again, or on the whole dataset."
            )
        seconds, counts = round(time.perf_counter() - self._started, 2), self._plan.counts + tally.counts
        summary = Summary(tally.samples, tally.scenes, tally.boxes, seconds, tally.findings, counts, notes)
        self._run.finish(summary.to_dict())
        return Results(pin_view(self._samples, self._plan, self._key), self._run.record, type(self))
