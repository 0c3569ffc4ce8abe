"""The one way in which a run goes: plan, prepare a scorer, map it over the scenes, and finish."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from typing import Any

from fiftyone.core.collections import SampleCollection

from .. import __version__
from ..dataset.connection import Address
from ..dataset.lifecycle import OpenRun, open_run
from ..dataset.names import RunFields
from ..dataset.queries import pin_view, widen_key_frames
from ..dataset.reading import Plan, ScenePlan, StoredScene
from ..dataset.runs import RunRecord
from ..dataset.writing import write_scene
from ..options import RunOptions
from .progress import Progress, Step, logger, run_steps
from .results import Results
from .scoring import SceneJob, Scorer, Tally
from .summary import Summary
from .workers import Pool, Workers

PREPARING_SHARE = 0.1  # of the progress bar


@dataclass(frozen=True)
class Scoring:
    """What a run does to each scene."""

    score: Scorer  # pickles, for workers
    recipe: str  # changes whenever `score` would answer otherwise under the same settings
    model_json: str | None = None
    # In this process, the scenes that fitting read and its scorer, which has linked them already.
    read: dict[ScenePlan, StoredScene] = field(default_factory=dict)
    score_here: Scorer | None = None
    stays_here: frozenset[ScenePlan] = frozenset()  # fitting read their clouds, so no worker should again


class Driver(ABC):
    """Making one checks the input and writes nothing. Iterating does the work and sets `results`."""

    results: Results

    def __init__(self, samples: SampleCollection, options: RunOptions) -> None:
        self._started = time.perf_counter()
        self._samples, self._key = samples, RunFields(options.key).key
        self._changed_only, self._workers = options.changed_only, Workers(options.num_workers, options.dask)

    def _adopt(self, plan: Plan, record: RunRecord, own_code: bool) -> None:
        """Ends a subclass's `__init__`."""
        wider = widen_key_frames(self._samples, plan, self._key)
        self._plan, self._on_key_frames = (wider or plan).pooled(), wider is not None
        self._record, self._own_code, self.n_samples = record, own_code, self._plan.n_samples

    @abstractmethod
    def _prepare(self, run: OpenRun) -> Generator[Step, None, Scoring]:
        """Runs while the key is held, before anything is written."""

    @abstractmethod
    def _notes(self, tally: Tally) -> list[str]:
        """For the summary."""

    def __iter__(self) -> Generator[Step, None, Results]:
        workers = self._workers.start(self._plan, self._own_code)
        with open_run(self._samples, self._record) as run, workers as pool:
            scoring = yield from self._prepare(run)
            recipe = json.dumps([__version__, scoring.recipe, run.record.settings], sort_keys=True)
            job = SceneJob(
                Address.of_fiftyone(),
                run.claim,
                scoring.score,
                partial(write_scene, key=self._key, severities=run.record.extra_fields),
                blake2b(recipe.encode()).hexdigest(),
                self._changed_only,
            )
            pool.check(partial(job.check_worker, self._plan.scenes[0], __version__))
            run.begin(scoring.model_json, keep_view=self._on_key_frames)
            here, pieces, tally = replace(job, score=scoring.score_here or job.score), [], Tally()
            for piece in self._plan.scenes:
                if piece in scoring.stays_here and not pool.shares_memory:
                    tally += here.run(piece, scoring.read.pop(piece))
                else:
                    pieces.append(piece)
            job, read = (here, scoring.read) if pool.shares_memory else (job, {})
            tasks = (partial(job.run, piece, read.pop(piece, None)) for piece in pieces)
            tally += yield from map_scenes(pool, tasks, len(pieces))
            run.finish(self._summary(run, tally).to_dict())
        self.results = Results(pin_view(self._samples, self._plan, self._key), run.record, type(self))
        yield Step(1.0, "Done")
        return self.results

    def run(self, progress: Progress) -> Results:
        """Takes all the steps under a progress bar, and shows the summary."""
        results = run_steps(iter(self), self.n_samples, progress)
        if progress is not False:
            logger.info("%s", results.summary)
        return results

    def _summary(self, run: OpenRun, tally: Tally) -> Summary:
        notes = [*self._notes(tally), *self._plan.notes, *sorted(tally.cloud_faults)[:1]]
        if run.unfinished_elsewhere:
            notes.append(
                "The results are still incomplete: an earlier run on another view was stopped part-way. "
                "Run on that view again, or on the whole dataset."
            )
        seconds, counts = round(time.perf_counter() - self._started, 2), self._plan.counts + tally.counts
        return Summary(tally.samples, tally.scenes, tally.boxes, seconds, tally.findings, counts, notes)


def map_scenes(pool: Pool, tasks: Iterable[Any], count: int) -> Generator[Step, None, Tally]:
    tally = Tally()
    with closing(pool.run(tasks)) as tallies:
        for done, scene_tally in enumerate(tallies, start=1):
            tally += scene_tally
            fraction = PREPARING_SHARE + (1 - PREPARING_SHARE) * done / (count + 1)
            yield Step(fraction, f"Scored {done:,} of {count:,} scenes")
    return tally
