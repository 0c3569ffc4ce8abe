"""From options to the reader's layout, the engine's settings and a run's record, and back."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from fiftyone.core.collections import SampleCollection

from ..dataset.reading import Contents, Layout
from ..dataset.reading.guess import guess_layout
from ..dataset.runs import find_run
from ..engine import Settings
from ..errors import FixyError, pass_option
from ..options import AuditOptions, FitOptions, Options

PredFields = str | list[str] | tuple[str, ...] | None
Function = TypeVar("Function", bound=Callable[..., Any])

ASSERTIONS_TASK = "assertions"
FIELDS = ("label_field", "pred_field", "scene_field", "time_field", "pose_field")

_LAYOUT = [field.name for field in fields(Layout) if field.name != "pred_fields"]
_SETTINGS = [name for name in FitOptions.model_fields if name not in (*_LAYOUT, "pred_field")]
_CODE = ("spec", "bundler")


def layout_of(options: Options) -> Layout:
    given = dict(options)
    return Layout(pred_fields=given.get("pred_field", ()), **{n: given[n] for n in _LAYOUT if n in given})


def settings_of(options: FitOptions) -> Settings:
    return Settings(**{name: getattr(options, name) for name in _SETTINGS if hasattr(Settings, name)})


def split_options(
    pred_field: PredFields, label_field: str | None, keywords: Mapping[str, Any]
) -> tuple[Layout, Settings]:
    options = FitOptions(**{"pred_field": pred_field, "label_field": label_field, **keywords})
    return layout_of(options), settings_of(options)


def contents_for(settings: Settings) -> Contents:
    """What an audit reads beyond the boxes."""
    return Contents(attributes=settings.guideline.attribute_names if settings.guideline else ())


def stored_settings(options: FitOptions, settings: Settings) -> dict[str, Any]:
    """As plain JSON. The user's own code cannot be stored, so it is only named."""
    values = {name: getattr(settings, name, getattr(options, name)) for name in _SETTINGS}
    for name in own_code(settings):
        values[name] = {"own": getattr(values[name], "name", type(values[name]).__name__)}
    if guideline := settings.guideline:
        values["guideline"] = {"path": guideline.path, "text": guideline.text}
    return json.loads(json.dumps(values))


def own_code(settings: Settings) -> list[str]:
    """The settings that hold code of the user's."""
    return [name for name in _CODE if not isinstance(getattr(settings, name), str | None)]


def stored_options(
    layout: Layout, settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The keywords of a stored run, exactly as it had them."""
    for name in _CODE:
        if isinstance(settings.get(name), dict) and name not in overrides:
            raise FixyError(
                f"The run used your own {name} ({settings[name]['own']}). ", pass_option(name), " again"
            )
    return {**_reading(layout), **settings, **overrides}


def repeat_options(
    layout: Layout, settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The keywords that repeat a stored run, with any edits to its guideline since."""
    if (guideline := settings.get("guideline")) and Path(guideline["path"]).is_file():
        settings = {**settings, "guideline": guideline["path"]}
    return stored_options(layout, settings, overrides)


def earlier_answers(samples: SampleCollection, key: str) -> dict[str, Any]:
    """The options of the audit under this key as text, to prefill a form or a command. Empty without one."""
    run = find_run(samples, key)
    if run is None or run.task == ASSERTIONS_TASK:
        return {}
    return AuditOptions.as_text(_reading(Layout.from_dict(run.layout)) | run.settings)


def guess_fields(samples: SampleCollection, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The likely fields. One that is chosen as labels is not guessed as predictions, nor the reverse."""
    guess = guess_layout(samples)
    return {name: getattr(guess, name) for name in FIELDS[2:]} | {
        "label_field": None if guess.label_field in chosen.get("pred_field", ()) else guess.label_field,
        "pred_field": [field for field in guess.pred_fields if field != chosen.get("label_field")],
    }


def takes(*models: type[Options]) -> Callable[[Function], Function]:
    """Spells out a function's `**options` in its signature and its help."""

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        options = {name: each for model in models for name, each in model.described().items()}
        more = [
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=each.default)
            for name, each in options.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*own, *more])  # type: ignore[attr-defined]
        lines = [f"    {name}: {each.help}" for name, each in options.items()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        return function

    return spell_out


def _reading(layout: Layout) -> dict[str, Any]:
    return {"pred_field": list(layout.pred_fields), **{name: getattr(layout, name) for name in _LAYOUT}}
