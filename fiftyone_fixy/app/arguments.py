"""`compute_fixy`'s arguments as a form or a command line has them: suggested, and written as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..dataset.reading.guess import guess_layout
from ..dataset.runs import find_run
from ..errors import FixyError
from ..extensions import SPECS, load_extension

FIELDS = ("label_field", "pred_field", "scene_field", "time_field", "pose_field")
READING = ("time_unit", "fps", "id_attr", "ignore_attr", "group_slice", "sensor_frame", "in_world")
BUILT_IN_SPECS = ("default", "paper")


def guess_fields(samples: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The likely fields. One that is chosen as labels is not guessed as predictions, nor the reverse."""
    guess = guess_layout(samples)
    return {name: getattr(guess, name) for name in FIELDS[2:]} | {
        "label_field": None if guess.label_field in chosen.get("pred_field", ()) else guess.label_field,
        "pred_field": [field for field in guess.pred_fields if field != chosen.get("label_field")],
    }


def earlier_arguments(samples: Any, key: str) -> dict[str, Any]:
    """Those of the run under this key, as text, or nothing if there is none."""
    run = find_run(samples, key)
    if run is None or run.task == "assertions":
        return {}
    arguments = run.layout | run.settings
    del arguments["bundler"], arguments["scene_expression"]  # code, and a part of the view
    pred_fields, spec = arguments.pop("pred_fields"), arguments["spec"]
    class_map = arguments["class_map"] or {}
    return arguments | {
        "pred_field": pred_fields,
        "guideline": (arguments.get("guideline") or {}).get("path"),
        "spec": spec["own"] if isinstance(spec, dict) else spec,
        "region": " ".join(f"{x},{y}" for x, y in arguments["region"] or ()),
        "class_map": [
            f"{predicted}={label}"
            for predicted, labels in class_map.items()
            for label in ([labels] if isinstance(labels, str) else labels)
        ],
    }


def from_text(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As `compute_fixy` takes them. An empty text is None, and values in its own form pass through."""
    parsed = {name: None if value == "" else value for name, value in arguments.items()}
    if isinstance(fields := parsed.get("pred_field"), list):
        parsed["pred_field"] = [field for field in fields if field]
    if isinstance(region := parsed.get("region"), str):
        parsed["region"] = parse_region(region)
    if isinstance(pairs := parsed.get("class_map"), list):
        parsed["class_map"] = parse_class_map(pairs)
    if parsed.get("classes") == []:
        parsed["classes"] = None
    if (spec := parsed.get("spec")) == "default":
        parsed["spec"] = None
    elif isinstance(spec, str) and spec not in BUILT_IN_SPECS:
        parsed["spec"] = load_extension(SPECS, spec)
    return parsed


def parse_region(text: str) -> list[list[float]]:
    try:
        corners = [corner.split(",") for corner in text.replace(", ", ",").split()]
        return [[float(x), float(y)] for x, y in corners]
    except ValueError:
        raise FixyError(
            f"The region takes corners in metres, such as '0,0 50,-30 50,30', not {text!r}"
        ) from None


def parse_class_map(pairs: Sequence[str]) -> dict[str, list[str]] | None:
    labels_of: dict[str, list[str]] = {}
    for predicted, label in split_pairs("class_map", pairs):
        labels_of.setdefault(predicted, []).append(label)
    return labels_of or None


def split_pairs(option: str, pairs: Sequence[str]) -> list[tuple[str, str]]:
    parts = [pair.partition("=") for pair in pairs]
    for name, equals, value in parts:
        if not name or not equals:
            raise FixyError(f"{option} takes NAME=VALUE, not {name + equals + value!r}")
    return [(name, value) for name, _, value in parts]
