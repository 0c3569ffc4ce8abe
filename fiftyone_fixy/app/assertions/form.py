"""The form that running assertions and correcting share, and its answers as arguments."""

from collections.abc import Mapping, Sequence
from typing import Any

from fiftyone.operators import types

from ...assertions import consistency, sensor_agreement
from ...dataset.assertions.target import checkable_fields
from ...dataset.fields import FRAMES
from ...dataset.reading import TIME_UNITS, field_choices, guess_layout
from ...monitoring.catalog import assertion_names
from ..compute_form import INFERRED, NO_FIELD
from ..forms import HALF, THIRD, block, choose

_SECTIONS = ("consistency", "advanced")


def add_reading(ctx: Any, inputs: types.Object, verb: str) -> str | None:
    """Adds what to read and returns the chosen field. With none to choose, the form is blocked."""
    fields = checkable_fields(ctx.dataset)
    if not fields:
        block(inputs, "This dataset has no field of detections or classifications.")
        return None
    guess, choices = guess_layout(ctx.view), field_choices(ctx.dataset)
    default = next(iter([*guess.pred_fields, *(name for name in fields if "pred" in name.lower()), *fields]))
    inputs.view_target(ctx, action_description=verb)
    choose(inputs, "field", fields, label="Field", default=default, space=HALF)
    floor = types.View(label="Lowest confidence", placeholder="any", space=HALF)
    inputs.float("min_confidence", view=floor)
    field = str(ctx.params.get("field") or default)
    for kind, label in (
        () if field.startswith(FRAMES) else (("scene", "Scene"), ("time", "Time"), ("pose", "Ego pose"))
    ):
        guessed = getattr(guess, f"{kind}_field")
        offered = NO_FIELD | {name: name for name in [*choices[kind], guessed] if name}
        choose(inputs, f"{kind}_field", offered, label=label, default=guessed or "", space=THIRD)
    return field


def add_assertions(ctx: Any, inputs: types.Object, name: str, label: str, usual: Sequence[str]) -> None:
    choose(inputs, name, assertion_names(), several=True, label=label, default=list(usual))
    if "sensor_agreement" in (ctx.params.get(name) or ()):
        _add_camera(ctx, inputs)


def _add_camera(ctx: Any, inputs: types.Object) -> None:
    media, fields = ctx.dataset.group_media_types or {}, field_choices(ctx.dataset)["boxes"]
    slices = INFERRED | {name: name for name in media if media[name] == "image"}
    likely = next(
        (name for name in fields if "pred" in name.lower() and name != ctx.params.get("field")), None
    )
    choose(inputs, "camera_field", fields, label="Camera's detections", default=likely, space=HALF)
    choose(inputs, "camera_slice", slices, label="Camera slice", default="", space=HALF)
    classes = types.AutocompleteView(label="Classes that the camera detects, if not all")
    inputs.list("camera_classes", types.String(), view=classes)


def add_sections(ctx: Any, inputs: types.Object) -> None:
    rule = types.Object()
    rule.str(
        "identifier",
        view=types.View(label="Identifier", placeholder="track, label or an attribute", space=THIRD),
    )
    names = types.AutocompleteView(label="Attributes that must agree", space=THIRD)
    rule.list("attributes", types.String(), view=names)
    rule.float("within_s", view=types.View(label="One change at most in", placeholder="seconds", space=THIRD))
    inputs.define_property("consistency", rule, view=types.ObjectView(label="Consistency", collapsible=True))

    advanced = types.Object()
    advanced.float(
        "fps", view=types.View(label="Frames a second", placeholder="if time counts frames", space=THIRD)
    )
    units = INFERRED | {unit: unit for unit in TIME_UNITS}
    choose(advanced, "time_unit", units, label="Time unit", default="", space=THIRD)
    if slices := ctx.dataset.group_slices:
        choose(
            advanced,
            "group_slice",
            INFERRED | {s: s for s in slices},
            label="Group slice",
            default="",
            space=THIRD,
        )
    inputs.define_property("advanced", advanced, view=types.ObjectView(label="Advanced", collapsible=True))


def to_arguments(params: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Leaves out what is blank, and adds the consistency section to the assertions under `name`."""
    given = {**params, **(params.get("advanced") or {})}
    arguments = _filled(
        {key: value for key, value in given.items() if key not in (*_SECTIONS, "view_target")}
    )
    classes = arguments.pop("camera_classes", None)
    if classes and isinstance(chosen := arguments.get(name), list):
        agreement = sensor_agreement(classes=classes)
        arguments[name] = [agreement if each == agreement.name else each for each in chosen]
    if rule := _filled(
        {key: value for key, value in (params.get("consistency") or {}).items() if value != []}
    ):
        generated = consistency(
            rule.get("identifier", "track"), rule.get("attributes", ()), rule.get("within_s")
        )
        arguments[name] = [arguments.get(name, []), generated]
    return arguments


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "")}
