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
from ..dataset.runs import RunRecord, load_model_json
from ..engine import Model, load_model, score_scene
from ..errors import FixyError, Mention, Message, pass_option
from ..options import AuditOptions
from .driver import Driver, Scoring
from .learning import adapt, learn
from .options import PredFields, contents_for, layout_of, own_code, settings_of, stored_settings
from .progress import Step
from .scoring import Tally

_TO_RELEARN = pass_option("relearn", True), " to learn from this data instead."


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
        **options: Any,
    ) -> None:
        self._options = asked = AuditOptions(pred_field=pred_field, label_field=label_field, **options)
        super().__init__(samples, asked)
        layout, self._settings, model = layout_of(asked), settings_of(asked), asked.model
        if not isinstance(model, Model | str | os.PathLike | None):
            kind = type(model).__name__
            raise FixyError(Mention("model"), f" must be a fitted Model or a saved one's path, not {kind}")
        self._model = load_model(model) if isinstance(model, str | os.PathLike) else model
        plan = plan_scenes(samples, layout, contents_for(self._settings))
        record = RunRecord(
            key=self._key,
            task=self._settings.task,
            layout=plan.layout.to_dict(),
            settings=stored_settings(asked, self._settings),
            label_fields=tuple(source.field for source in layout.sources),
            given_model=self._model is not None,
        )
        self._adopt(plan, record, bool(own_code(self._settings)))

    def _prepare(self, run: OpenRun) -> Generator[Step, None, Scoring]:
        layout, notes = self._plan.layout, list[str]()
        model, learned = self._model or self._kept_model(run, notes), None
        if model is None:
            yield Step(0.0, "Learning what is normal")
            # Scenes with findings are no fair sample of what is normal.
            learned = learn(
                self._samples, self._plan, self._settings, whole_dataset=self._on_key_frames or None
            )
            model, notes = learned.fitted.model, notes + learned.notes
        model = model.for_run(self._settings, layout.sources)
        if run.record.given_model and (self._model or not self._changed_only):
            model = adapt(model, self._plan)
        self._model_notes = [*notes, *model.notes]
        if layout.label_field is None and self._settings.task == "labels":
            advice = pass_option("task", "predictions"), " to rank the model's mistakes."
            self._model_notes.append(Message("There are no labels to check. ", *advice))
        if self._changed_only and learned and not self._options.relearn:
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

    def _kept_model(self, run: OpenRun, notes: list[str]) -> Model | None:
        """A model that the key was given is trusted, so it stays. A learned one stays for `changed_only`."""
        trusted = run.earlier is not None and run.earlier.given_model
        if self._options.relearn or not (trusted or self._changed_only):
            return None
        if (text := load_model_json(self._samples, self._key)) is None:
            if trusted:
                lost = (
                    f"The key {self._key!r} was given a saved model, which this copy of the dataset lacks. "
                )
                raise FixyError(lost, pass_option("model"), " again, or ", *_TO_RELEARN)
            return None
        model = Model.from_json(text)
        if not trusted:  # the labels that it took on trust in a dispute may have been mended since
            return None if model.norms.calibration.disputed else model
        try:
            model = model.for_run(self._settings, self._plan.layout.sources)
        except FixyError as error:
            kept = f"The key {self._key!r} keeps the saved model that it was given. "
            raise FixyError(kept, str(error).rstrip("."), ". Or ", *_TO_RELEARN) from None
        run.record = replace(run.record, given_model=True)
        notes.append(Message("Judged by the saved model that the key was given. ", *_TO_RELEARN))
        return model
