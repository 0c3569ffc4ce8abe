"""A run's results."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import fiftyone as fo
from fiftyone.core.collections import SampleCollection

from ..dataset.names import RunFields
from ..dataset.queries import FindingQuery
from ..dataset.queue_view import queue_view
from ..dataset.reading import Layout, Plan
from ..dataset.reading.planning import plan_one_scene, plan_scenes
from ..dataset.reading.target import find_target, plan_target
from ..dataset.runs import RunRecord, load_model_json, load_view
from ..engine import Model, Settings, compile_graph
from ..errors import FixyError, Job
from ..loa import FactorGraph
from ..options import AssertionOptions, ReadingOptions
from ..scene import Finding
from .findings import Findings
from .learning import read_pieces
from .options import ASSERTIONS_TASK, contents_for, repeat_options, split_options
from .summary import Summary

FOR_ASSERTIONS = [n for n in AssertionOptions.model_fields if n not in ReadingOptions.model_fields]

_GROUPINGS = {"class": "label", "scene": "scene", "kind": "kind"}


class Results:
    """What a run stored, as far as the dataset or view that it was made or loaded with shows it."""

    def __init__(self, samples: SampleCollection, record: RunRecord, driver: Callable[..., Any]) -> None:
        """`driver` is the class that repeats the run. It makes results in turn, so is not imported here."""
        self.samples, self.record, self._driver = samples, record, driver
        self.key, self.task, self.complete = record.key, record.task, record.complete
        self.layout = Layout.from_dict(record.layout)
        self.summary = Summary(**record.summary)
        self.queue_name = RunFields(record.key).queue_view

    @cached_property
    def findings(self) -> Findings:
        """Highest priority first."""
        return Findings(self._query)

    @cached_property
    def model(self) -> Model | None:
        """What was learned, to save or to pass as `model=`. A clone of a view does not keep it."""
        text = load_model_json(self.samples, self.key)
        return None if text is None else Model.from_json(text)

    @property
    def queue(self) -> fo.DatasetView:
        """The whole run's key frames, best first, as in its saved view."""
        return queue_view(self.samples, self.key, self.layout.group_slice)

    def plan(self) -> Plan:
        """The scenes of `samples` as they are now, to be read as this run read them."""
        if self.task != ASSERTIONS_TASK:
            contents = contents_for(Settings(guideline=self.record.settings.get("guideline")))
            return plan_scenes(self.samples, self.layout, contents).pooled()
        settings = self.record.settings
        target = find_target(self.samples, self.record.label_fields[0], self.layout.group_slice)
        layout = replace(self.layout, fps=settings.get("fps") or self.layout.fps)
        options = {name: settings[name] for name in (*FOR_ASSERTIONS, "attributes") if name in settings}
        return plan_target(self.samples, target, layout, **options).pooled()

    def top(self, n: int = 10, per: str | None = None) -> list[Finding]:
        """The first n findings, or the first n of each "class", "scene" or "kind", best first."""
        if not isinstance(n, Integral) or n < 0:
            raise FixyError(f"n must be a whole number of findings, not {n!r}")
        if per not in (None, *_GROUPINGS):
            raise FixyError(f"per must be one of {tuple(_GROUPINGS)} or None, not {per!r}")
        return list(self._query.top(int(n), _GROUPINGS[per])) if per and n else self.findings[:n]

    def rerun(self, **overrides: Any) -> "Results":
        """Runs again on the latest run's view, with its fields and settings.

        After relabeling, `changed_only=True` keeps the model and redoes only the scenes that changed.
        """
        progress = overrides.pop("progress", None)
        return self.repeat(**overrides).run(progress)

    def repeat(self, **overrides: Any) -> Any:
        """`rerun` as an `Audit`, whose steps the caller takes."""
        if self.task == ASSERTIONS_TASK:
            raise FixyError(
                f"The key {self.key!r} holds assertions. Repeat them with ", Job("run_assertions")
            )
        options = repeat_options(self.layout, self.record.settings, overrides)
        if "model" in overrides and overrides["model"] is None and not overrides.get("changed_only"):
            options["relearn"] = True
        return self._driver(load_view(self.samples, self.key), **{"key": self.key, **options})

    def graph(self, scene: str, kind: str, **overrides: Any) -> FactorGraph:
        """The factor graph of one kind's rule over a scene as it is now. Pass your own `spec` again."""
        if self.model is None:
            raise FixyError(f"The run {self.key!r} has no model to compile a graph from")
        options = repeat_options(self.layout, self.record.settings, overrides)
        layout, settings = split_options(options.pop("pred_field"), options.pop("label_field"), options)
        model = self.model.for_run(settings, layout.sources)
        piece = plan_one_scene(self.samples, layout, name=scene)
        contents = replace(piece.contents, attributes=contents_for(settings).attributes)
        (stored,) = read_pieces([replace(piece, contents=contents)]).values()
        return compile_graph(stored.scene, model, kind, settings)

    def __repr__(self) -> str:
        return f"<Results {self.key!r}{'' if self.complete else ', incomplete'}>\n{self.summary}"

    @cached_property
    def _query(self) -> FindingQuery:
        return FindingQuery.of(self.samples, self.key, self.layout)
