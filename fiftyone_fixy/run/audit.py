"""An audit, one step at a time."""

import json
import os
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..dataset.lifecycle import OpenRun
from ..dataset.reading.planning import plan_scenes
from ..dataset.runs import RunRecord, find_run, load_model_json
from ..engine import Model, load_model, score_scene
from ..errors import FixyError
from .driver import Driver, Scoring
from .learning import adapt, learn
from .options import PredFields, contents_for, describe_settings, own_code, split_options
from .progress import Step
from .scoring import Tally


class Audit(Driver):
    """`compute_fixy` as an iterable of steps, for a caller that shows progress its own way.

    Making one checks the input and writes nothing. Iterating does the work and sets `results`;
    stopping early leaves the run incomplete.
    """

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
        super().__init__(samples, key, changed_only, num_workers, dask)
        layout, self._settings = split_options(pred_field, label_field, options)
        if not isinstance(model, Model | str | os.PathLike | None):
            raise FixyError(
                f"model must be a fitted Model or the path of a saved one, not {type(model).__name__}"
            )
        self._model = load_model(model) if isinstance(model, str | os.PathLike) else model
        plan = plan_scenes(samples, layout, contents_for(self._settings))
        record = RunRecord(
            key=self._key,
            task=self._settings.task,
            layout=plan.layout.to_dict(),
            settings=describe_settings(self._settings),
            label_fields=tuple(source.field for source in layout.sources),
            given_model=self._model is not None,
        )
        self._adopt(plan, record, bool(own_code(self._settings)))

    def _prepare(self, run: OpenRun) -> Generator[Step, None, Scoring]:
        layout, notes = self._plan.layout, []
        model, learned = self._model or self._kept_model(run), None
        if model is None:
            yield Step(0.0, "Learning what is normal")
            # Scenes with findings are no fair sample of what is normal.
            learned = learn(
                self._samples, self._plan, self._settings, whole_dataset=self._on_key_frames or None
            )
            model, notes = learned.fitted.model, learned.notes
        model = model.for_run(self._settings, layout.sources)
        if self._model is not None:
            model = adapt(model, self._plan)
        self._model_notes = [*notes, *model.notes]
        if layout.label_field is None and self._settings.task == "labels":
            self._model_notes.append(
                'There are no labels to check. Pass task="predictions" to rank the model\'s mistakes.'
            )
        if self._changed_only and learned:
            self._model_notes.append("There was no model to keep under this key, so one was learned.")
        text = model.to_json()
        recipe = json.dumps(json.loads(text), sort_keys=True)
        scoring = Scoring(partial(score_scene, model=model, settings=self._settings), recipe, text)
        if learned is None:
            return scoring
        costly = frozenset(
            p for p, stored in learned.read.items() if learned.fitted.has_read_clouds(stored.scene)
        )
        return replace(scoring, read=learned.read, score_here=learned.fitted.score, stays_here=costly)

    def _notes(self, tally: Tally) -> list[str]:
        return self._model_notes

    def _kept_model(self, run: OpenRun) -> Model | None:
        text = load_model_json(self._samples, self._key) if self._changed_only else None
        if text is None:
            return None
        earlier = find_run(self._samples, self._key)
        model, given = Model.from_json(text), earlier is not None and earlier.given_model
        if model.norms.calibration.disputed and not given:
            return None  # the labels that it took on trust may have been mended since
        run.record = replace(run.record, given_model=given)
        return model
