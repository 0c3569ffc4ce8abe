"""An audit, one step at a time."""

import json
import os
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..checks.registry import fatal_kinds
from ..dataset.judged import judged_findings
from ..dataset.lifecycle import OpenRun
from ..dataset.reading.planning import plan_scenes
from ..dataset.runs import RunRecord, dataset_id, dataset_of, load_model_json
from ..engine import Dismissal, Model, Settings, load_model, score_scene
from ..errors import FixyError, Mention, Message, pass_option
from ..options import AuditOptions
from ..scene import Finding
from .camera_model import CameraModel
from .driver import KeyedRun, Scoring
from .learning import adapt, learn
from .options import PredFields, contents_for, layout_of, own_code, settings_of, stored_settings
from .progress import Step
from .results import Results
from .scoring import Tally

_TO_RELEARN = pass_option("relearn", True), " to learn from this data instead."


def heeding(settings: Settings, judged: list[tuple[Finding, bool]]) -> Settings:
    """With the faults of whole drives and frames that auditors have dismissed, so that these are audited."""
    fatal = fatal_kinds()
    denied = {Dismissal(f.scene, f.kind, f.span_s) for f, real in judged if f.kind in fatal and not real}
    return replace(settings, dismissed=tuple(sorted(denied)))


def _learned_nothing(model: Model, run: OpenRun) -> bool:
    return bool(run.record.layout["label_field"]) and not model.norms.label_tracks.sum()


class Audit(KeyedRun):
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
        options |= {"pred_field": pred_field, "label_field": label_field}
        self._options = asked = AuditOptions(**options)
        super().__init__(samples, asked)
        layout, self._settings, model = layout_of(asked), settings_of(asked), asked.model
        if not isinstance(model, Model | str | os.PathLike | None):
            kind = type(model).__name__
            raise FixyError(Mention("model"), f" must be a fitted Model or a saved one's path, not {kind}")
        self._model = load_model(model) if isinstance(model, str | os.PathLike) else model
        plan = plan_scenes(samples, layout, contents_for(self._settings))
        self._camera_model = None
        if asked.camera_model:
            if asked.task != "labels" or asked.spec == "paper":
                raise FixyError(
                    Mention("camera_model"), " serves only an audit of labels, and not the paper's spec"
                )
            self._camera_model = CameraModel(asked.camera_model, dataset_of(samples), plan, self._key)
            plan = self._camera_model.plan
        record = RunRecord(
            key=self._key,
            task=self._settings.task,
            layout=plan.layout.to_dict(),
            settings=stored_settings(asked, self._settings),
            label_fields=tuple(source.field for source in layout.sources),
            given_model=self._model is not None,
        )
        self._adopt(plan, record, bool(own_code(self._settings)))

    def __iter__(self) -> Generator[Step, None, Results]:
        return self._camera_model.around(self._pass, self._plan) if self._camera_model else super().__iter__()

    def _pass(self, again: bool) -> Generator[Step, None, Results]:
        self._changed_only &= not again  # what the pictures teach of the detector bears on every scene
        return super().__iter__()

    def _prepare(self) -> Generator[Step, None, Scoring]:
        layout, notes = self._plan.layout, list[str]()
        judged = judged_findings(dataset_of(self._samples), self._record)
        settings = heeding(self._settings, judged)
        kept = None if self._model else self._kept_model(self._run, notes)
        model, learned = self._model or kept, None
        if model is None:
            yield Step(0.0, "Learning what is normal")
            # Scenes with findings are no fair sample of what is normal.
            with self._workers.spare(self._plan, self._own_code) as spare:
                learned = learn(self._samples, self._plan, settings, self._on_key_frames or None, spare)
            model, notes = learned.fitted.model, notes + learned.notes
        model = model.for_run(settings, layout.sources)
        if not (kept and self._changed_only):  # which asks for the very model that scored the other scenes
            model = model if learned else adapt(model, self._plan)
            model = model.taught(dataset_id(self._samples), judged)
        self._model_notes = [*notes, *model.notes]
        if layout.label_field is None and settings.task == "labels":
            advice = pass_option("task", "predictions"), " to rank the model's mistakes."
            self._model_notes.append(Message("There are no labels to check. ", *advice))
        if self._changed_only and learned and not self._options.relearn:
            self._model_notes.append("There was no model to keep under this key, so one was learned.")
        self._model_json = model.to_json()
        recipe = json.dumps(json.loads(self._model_json), sort_keys=True)
        scoring = self._scoring(partial(score_scene, model=model, settings=settings), recipe)
        by_scene = groupby(settings.dismissed, attrgetter("scene"))
        scoring = replace(scoring, scene_recipes={name: repr(list(own)) for name, own in by_scene})
        if learned is None:
            return scoring
        learned.fitted.model = model
        costly = frozenset(
            p for p, stored in learned.read.items() if learned.fitted.has_read_clouds(stored.scene)
        )
        return replace(scoring, read=learned.read, score_here=learned.fitted.score, stays_here=costly)

    def _notes(self, tally: Tally) -> list[str]:
        return self._model_notes + (self._camera_model.notes if self._camera_model else [])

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
        if not trusted:  # one that took labels on trust, or had no sound drive, may do better now
            return None if model.norms.calibration.disputed or _learned_nothing(model, run) else model
        try:
            model = model.for_run(self._settings, self._plan.layout.sources)
        except FixyError as error:
            kept = f"The key {self._key!r} keeps the saved model that it was given. "
            raise FixyError(kept, str(error).rstrip("."), ". Or ", *_TO_RELEARN) from None
        run.record = replace(run.record, given_model=True)
        notes.append(Message("Judged by the saved model that the key was given. ", *_TO_RELEARN))
        return model
