"""The form that running assertions and correcting share, and its answers as arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

from fiftyone.operators import types

from ...assertions import Assertion, consistency, sensor_agreement
from ...assertions.catalog import assertion_names
from ...dataset.fields import FRAMES
from ...dataset.reading.guess import field_choices, guess_layout
from ...dataset.reading.schema import slices_of
from ...dataset.reading.target import checkable_fields
from ...errors import FixyError
from ...options import AssertionOptions, ReadingOptions
from ..forms import HALF, INFERRED, THIRD, OptionInputs, answer, choose, section

Answers = Mapping[str, Any]

_ORDER = ("scene_field", "time_field", "pose_field")
_CAMERA = ("camera_field", "camera_slice", "camera_classes")


def likely_output(ctx: Any) -> tuple[list[str], str]:
    """The fields that can be checked, and the one that is likeliest a model's output."""
    if not (fields := checkable_fields(ctx.dataset)):
        raise FixyError("This dataset has no field of detections or classifications.")
    named = (name for name in fields if "pred" in name.lower())
    return fields, next(iter([*guess_layout(ctx.view).pred_fields, *named, *fields]))


def add_reading(ctx: Any, inputs: types.Object, earlier: Answers) -> str:
    """Adds what to read, and returns the chosen field."""
    fields, likely = likely_output(ctx)
    default = earlier["field"] if earlier.get("field") in fields else likely
    choose(inputs, "field", fields, label="Field", default=default, space=HALF)
    values = guess_layout(ctx.view).to_dict() | dict(earlier)
    options = OptionInputs(AssertionOptions.described(), values, field_choices(ctx.dataset))
    options.add(inputs, ["min_confidence"], HALF)
    field = str(answer(ctx, inputs, "field") or default)
    if not field.startswith(FRAMES):
        options.add(inputs, _ORDER, THIRD)
    return field


def add_assertions(
    ctx: Any, inputs: types.Object, name: str, label: str, usual: Sequence[str], earlier: Answers
) -> None:
    default = list(earlier.get(name, usual))
    choose(inputs, name, assertion_names(), several=True, label=label, default=default)
    if "sensor_agreement" in (answer(ctx, inputs, name) or ()):
        _add_camera(ctx, inputs, earlier)


def _add_camera(ctx: Any, inputs: types.Object, earlier: Answers) -> None:
    fields = field_choices(ctx.dataset)["boxes"]
    slices = INFERRED | {name: name for name in slices_of(ctx.dataset, "image")}
    layout = guess_layout(ctx.view)
    flat = (name for name in fields if name not in (layout.label_field, *layout.pred_fields))
    likely = earlier.get("camera_field") or max(flat, key=lambda name: "pred" in name.lower(), default=None)
    choose(inputs, "camera_field", fields, label="Camera's detections", default=likely, space=HALF)
    chosen = earlier.get("camera_slice") or ""
    choose(inputs, "camera_slice", slices, label="Camera slice", default=chosen, space=HALF)
    classes = types.AutocompleteView(label="Classes that the camera detects, if not all")
    inputs.list("camera_classes", types.String(), view=classes, default=earlier.get("camera_classes"))


def add_sections(ctx: Any, inputs: types.Object, earlier: Answers) -> None:
    rule, values = types.Object(), earlier.get("consistency") or {}
    view = types.View(label="Identifier", placeholder="track, label or an attribute", space=THIRD)
    rule.str("identifier", view=view, default=values.get("identifier"))
    view = types.AutocompleteView(label="Attributes that must agree", space=THIRD)
    rule.list("attributes", types.String(), view=view, default=values.get("attributes"))
    view = types.View(label="One change at most in", placeholder="seconds", space=THIRD)
    rule.float("within_s", view=view, default=values.get("within_s"))
    section(inputs, "consistency", "Consistency", rule)

    advanced, described = types.Object(), ReadingOptions.described()
    values, slices = {**(earlier.get("advanced") or {}), **earlier}, ctx.dataset.group_slices or []
    rest = [name for name in described if name not in _ORDER]
    OptionInputs(described, values, {"slices": slices}).add(advanced, rest, HALF)
    section(inputs, "advanced", "Advanced", advanced)


def consistency_rule(params: Answers) -> list[Assertion]:
    rule = {name: value for name, value in _filled(params.get("consistency") or {}).items() if value != []}
    if not rule:
        return []
    return consistency(rule.get("identifier", "track"), rule.get("attributes", ()), rule.get("within_s"))


def to_arguments(params: Answers, name: str) -> dict[str, Any]:
    """Leaves out what is blank, and adds the consistency section to the assertions under `name`."""
    unused = ["consistency", "advanced", "camera_classes"]
    if isinstance(chosen := params.get(name), list) and "sensor_agreement" not in chosen:
        unused += _CAMERA  # the App keeps the answers to inputs that have left the form
    arguments = _filled({key: value for key, value in params.items() if key not in unused})
    advanced = params.get("advanced") or {}
    arguments |= ReadingOptions.from_text(advanced).model_dump(include=set(advanced))
    if params.get("camera_classes") and isinstance(chosen, list):
        agreement = sensor_agreement(classes=params["camera_classes"])
        arguments[name] = [agreement if each == agreement.name else each for each in chosen]
    if rule := consistency_rule(params):
        arguments[name] = [arguments.get(name, []), rule]
    return arguments


def _filled(values: Answers) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "")}
