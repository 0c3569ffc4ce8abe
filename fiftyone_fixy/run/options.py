"""From keyword arguments to the reader's layout and the engine's settings, and back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import Any

from ..dataset.reading import Contents, Layout
from ..engine import Settings
from ..errors import FixyError

PredFields = str | Sequence[str] | None

_LAYOUT = [field.name for field in fields(Layout) if field.name not in ("label_field", "pred_fields")]
_SETTINGS = [field.name for field in fields(Settings)]
FOR_ASSERTIONS = ("min_confidence", "camera_field", "camera_slice", "input_fields")
_CODE = ("spec", "bundler")


def split_options(
    pred_field: PredFields, label_field: str | None, keywords: Mapping[str, Any]
) -> tuple[Layout, Settings]:
    _check_names(keywords, _LAYOUT + _SETTINGS)
    reading = {name: keywords[name] for name in _LAYOUT if name in keywords}
    layout = Layout(label_field, pred_field or (), **reading)
    settings = Settings(**{name: keywords[name] for name in _SETTINGS if name in keywords})
    if not layout.sources:
        raise FixyError("There is nothing to audit: pred_field and label_field are both None")
    if settings.task == "predictions" and not layout.pred_fields:
        raise FixyError('task="predictions" ranks the mistakes of a model, so it needs a pred_field')
    return layout, settings


def contents_for(settings: Settings) -> Contents:
    """What an audit reads beyond the boxes."""
    return Contents(attributes=settings.guideline.attribute_names if settings.guideline else ())


def split_reading(keywords: Mapping[str, Any]) -> tuple[Layout, dict[str, Any]]:
    """For assertions: the layout, and their own options for reading as plain JSON."""
    own: dict[str, Any] = {name: keywords.get(name) for name in FOR_ASSERTIONS}
    _check_names(keywords, [*own, *(name for name in _LAYOUT if name not in ("id_attr", "scene_expression"))])
    inputs, floor = own["input_fields"] or (), own["min_confidence"]
    own["input_fields"] = [inputs] if isinstance(inputs, str) else list(inputs)
    own["min_confidence"] = float(floor) if isinstance(floor, Real) else floor
    return Layout(**{name: value for name, value in keywords.items() if name not in own}), own


def _check_names(keywords: Mapping[str, Any], known: list[str]) -> None:
    for name in keywords:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            raise FixyError(
                f"There is no option {name!r}" + (f". Did you mean {close[0]!r}?" if close else "")
            )


def describe_settings(settings: Settings) -> dict[str, Any]:
    """As plain JSON. The user's own code cannot be stored, so it is only named."""
    values = {name: getattr(settings, name) for name in _SETTINGS}
    for name in own_code(settings):
        values[name] = {"own": getattr(values[name], "name", type(values[name]).__name__)}
    if guideline := settings.guideline:
        values["guideline"] = {"path": guideline.path, "text": guideline.text}
    return json.loads(json.dumps(values, default=_plain))


def own_code(settings: Settings) -> list[str]:
    """The settings that hold code of the user's."""
    return [name for name in _CODE if not isinstance(getattr(settings, name), str | None)]


def repeat_options(
    layout: Layout, settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The keywords that repeat a stored run."""
    for name in _CODE:
        if isinstance(settings.get(name), dict) and name not in overrides:
            raise FixyError(
                f"The run used your own {name} ({settings[name]['own']}). Pass it again as {name}="
            )
    if (guideline := settings.get("guideline")) and Path(guideline["path"]).is_file():
        settings = {**settings, "guideline": guideline["path"]}  # with any edits since
    reading = {name: getattr(layout, name) for name in _LAYOUT}
    sources = {"pred_field": layout.pred_fields, "label_field": layout.label_field}
    return {**sources, **reading, **settings, **overrides}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value) if isinstance(value, set | frozenset) else list(value)
