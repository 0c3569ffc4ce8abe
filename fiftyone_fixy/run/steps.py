"""A run, one step at a time."""

import json
import os
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any

from fiftyone.core.collections import SampleCollection

from .. import __version__
from ..dataset.connection import Address
from ..dataset.lifecycle import OpenRun, open_run
from ..dataset.names import RunFields
from ..dataset.queries import pin_view
from ..dataset.reading import plan_scenes
from ..dataset.runs import RunRecord, find_run, load_model_json
from ..engine import Model, load_model
from ..errors import FixyError
from .learning import Learned, adapt, learn
from .options import PredFields, describe_settings, own_code, split_options
from .progress import Step
from .results import Results
from .scoring import SceneJob, Tally
from .summary import Summary
from .workers import Pool, Workers

LEARNING_SHARE = 0.1  # of the progress bar


class Audit:
    """`compute_fixy` as an iterable of steps, for a caller that shows progress its own way.

    Making one checks the input and writes nothing. Iterating does the work and sets `results`;
    stopping early leaves the run incomplete.
    """

    results: Results

    def __init__(
        self,
        samples: SampleCollection,
        pred_field: PredFields = "predictions",
        label_field: str | None = "ground_truth",
        *,
        key: str = "fixy",
        model: Model | str | os.PathLike[str] | None = None,
        changed_only: bool = False,
        num_workers: int | None = None,
        dask: Any = None,
        **options: Any,
    ) -> None:
        self._started = time.perf_counter()
        self._samples, self._key, self._changed_only = samples, RunFields(key).key, changed_only
        self._workers = Workers(num_workers, dask)
        layout, self._settings = split_options(pred_field, label_field, options)
        if not isinstance(model, Model | str | os.PathLike | None):
            raise FixyError(
                f"model must be a fitted Model or the path of a saved one, not {type(model).__name__}"
            )
        self._model = load_model(model) if isinstance(model, str | os.PathLike) else model
        self._plan = plan_scenes(samples, layout)
        self.n_samples = self._plan.n_samples

    def __iter__(self) -> Generator[Step, None, None]:
        layout = self._plan.layout
        record = RunRecord(
            key=self._key,
            task=self._settings.task,
            layout=layout.to_dict(),
            settings=describe_settings(self._settings),
            label_fields=tuple(source.field for source in layout.sources),
            given_model=self._model is not None,
        )
        workers = self._workers.start(self._plan, bool(own_code(self._settings)))
        with open_run(self._samples, record) as run, workers as pool:
            model, learned = self._model or self._kept_model(run), None
            if model is None:
                yield Step(0.0, "Learning what is normal")
                learned = learn(self._samples, self._plan, self._settings)
                model = learned.fitted.model
            model = model.for_run(self._settings, layout.sources)
            if self._model is not None:
                model = adapt(model, self._plan)
            tally = yield from self._score(run, pool, model, learned)
            run.finish(self._summary(run, tally, model, learned).to_dict())
        self.results = Results(pin_view(self._samples, self._plan, self._key), run.record)
        yield Step(1.0, "Done")

    def _kept_model(self, run: OpenRun) -> Model | None:
        text = load_model_json(self._samples, self._key) if self._changed_only else None
        if text is None:
            return None
        earlier = find_run(self._samples, self._key)
        run.record = replace(run.record, given_model=earlier is not None and earlier.given_model)
        return Model.from_json(text)

    def _score(
        self, run: OpenRun, pool: Pool, model: Model, learned: Learned | None
    ) -> Generator[Step, None, Tally]:
        model_json, scenes = model.to_json(), self._plan.scenes
        recipe = json.dumps([__version__, json.loads(model_json), run.record.settings], sort_keys=True)
        job = SceneJob(
            Address.of_fiftyone(),
            run.claim,
            model,
            self._settings,
            blake2b(recipe.encode()).hexdigest(),
            self._changed_only,
        )
        pool.check(partial(job.check_worker, scenes[0], __version__))
        run.begin(model_json)
        if learned is not None and pool.shares_memory:
            read, score = learned.read, learned.fitted.score
            tasks = (partial(job.audit_scene, piece, read.pop(piece, None), score) for piece in scenes)
        else:
            tasks = (partial(job.audit_scene, piece) for piece in scenes)
        tally = Tally()
        with closing(pool.run(tasks)) as tallies:
            for done, scene_tally in enumerate(tallies, start=1):
                tally += scene_tally
                fraction = LEARNING_SHARE + (1 - LEARNING_SHARE) * done / (len(scenes) + 1)
                yield Step(fraction, f"Scored {done:,} of {len(scenes):,} scenes")
        return tally

    def _summary(self, run: OpenRun, tally: Tally, model: Model, learned: Learned | None) -> Summary:
        notes = [*self._plan.notes, *(learned.notes if learned else ()), *model.notes]
        notes += sorted(tally.cloud_faults)[:1]
        if self._plan.layout.label_field is None and self._settings.task == "labels":
            notes.append(
                'There are no labels to check. Pass task="predictions" to rank the model\'s mistakes.'
            )
        if self._changed_only and learned:
            notes.append("There was no model to keep under this key, so one was learned.")
        if run.unfinished_elsewhere:
            notes.append(
                "The results are still incomplete: an earlier run on another view was stopped part-way. "
                "Run on that view again, or on the whole dataset."
            )
        seconds, counts = round(time.perf_counter() - self._started, 2), self._plan.counts + tally.counts
        return Summary(tally.samples, tally.scenes, tally.boxes, seconds, tally.findings, counts, notes)
