"""The options of audits, assertions and mending."""

import json
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, FiniteFloat, model_validator
from typing_extensions import Self

from ..errors import FixyError, Mention, pass_option
from . import text
from .base import Options, option


def _several(given: Any) -> Any:
    """One name stands for a list of it. A set is sorted, so that a run's stored settings are repeatable."""
    return (
        [given] if isinstance(given, str) else sorted(given) if isinstance(given, set | frozenset) else given
    )


def _several_or_none(given: Any) -> Any:
    return () if given is None else _several(given)


Names = Annotated[tuple[str, ...], BeforeValidator(_several_or_none)]
SomeNames = Annotated[tuple[str, ...], BeforeValidator(_several)]
Priorities = Annotated[tuple[Literal["near", "moving"], ...], BeforeValidator(_several_or_none)]

_field = partial(option, group="fields", carries_over=True, empty="none")
_reading = partial(option, group="reading", carries_over=True, empty="infer")
_reporting = partial(option, group="reporting")
_running = partial(option, group="running")


class ReadingOptions(Options):
    """How to read a dataset's scenes."""

    scene_field: str | None = _field(
        None, title="Scene", help="Says which drive a frame is from.", offers="scene"
    )
    time_field: str | None = _field(None, title="Time", help="Timestamps or frame numbers.", offers="time")
    pose_field: str | None = _field(
        None, title="Ego pose", help="The transform from the boxes' frame to the world.", offers="pose"
    )
    time_unit: Literal["s", "ms", "us", "ns"] | None = _reading(
        None,
        title="Time unit",
        help="Of the timestamps.",
        choices={"s": "Seconds", "ms": "Milliseconds", "us": "Microseconds", "ns": "Nanoseconds"},
    )
    fps: float | None = _reading(
        None,
        title="Frames a second",
        help="The frame rate, if the time field counts frames.",
        gt=0,
        expects="a positive number of frames a second",
        empty="if time counts frames",
    )
    ignore_attr: str | None = _reading(
        "ignore",
        title="Attribute that marks ignored boxes",
        empty="none",
        help="Boxes with this attribute set are never reported or learned from.",
    )
    group_slice: str | None = _reading(
        None, title="Group slice", help="The slice of a grouped dataset to read.", offers="slices"
    )
    sensor_frame: str | None = _reading(
        None, title="The boxes' frame among the transforms", help="The frame that the boxes are stored in."
    )
    in_world: bool | None = _reading(
        None,
        title="The boxes' coordinates",
        help="Whether boxes are stored in world coordinates.",
        choices={"false": "The sensor's", "true": "The world's"},
        expects="True, False or None",
        flag="--in-world/--in-sensor",
    )


class WorkerOptions(Options):
    """Where scenes are worked on."""

    num_workers: int | None = _running(
        None,
        title="Local processes",
        help="How many processes share the scenes.",
        ge=1,
        expects="1 or more",
        empty="by the dataset's size",
    )
    dask: Any = _running(
        None,
        title="Run on Dask",
        help="A Dask scheduler's address, or in Python a client.",
        metavar="ADDRESS",
    )

    @model_validator(mode="after")
    def _one_kind_of_worker(self) -> Self:
        if self.num_workers is not None and self.dask is not None:
            raise FixyError(pass_option("num_workers"), " or ", Mention("dask"), ", not both")
        return self


class FitOptions(ReadingOptions):
    """What to read and what to look for: all that a model is fitted by."""

    label_field: str | None = _field("ground_truth", title="Labels", help="The human labels.", offers="boxes")
    pred_field: Names = _field(
        ("predictions",), title="Predictions", help="One or more detectors' boxes.", offers="boxes"
    )
    id_attr: str | None = _reading(
        None, title="Attribute with track ids", help="The box attribute that holds track ids."
    )
    task: Literal["labels", "predictions"] = _reporting(
        "labels",
        title="Find mistakes in",
        help="Whose mistakes to find.",
        choices={"labels": "Labels", "predictions": "Predictions"},
        carries_over=True,
    )
    spec: Any = _reporting(
        None,
        title="Ranking",
        help="default, paper, an installed ranking's name, or in Python a Spec.",
        parse=text.parse_spec,
        unparse=text.spec_as_text,
    )
    guideline: Any = _reporting(
        None,
        title="Guideline file",
        help="Your labelling rules, as a YAML file.",
        metavar="FILE",
        empty="none: the path of a YAML file",
        unparse=lambda stored: stored["path"],
        carries_over=True,
    )
    max_range_m: float | None = _reporting(
        None,
        title="Range, in metres",
        help="Nothing further from the sensor is reported.",
        gt=0,
        expects="a positive number of metres",
        empty="any",
    )
    region: tuple[tuple[float, float], ...] | None = _reporting(
        None,
        title="Region around the sensor",
        type=str,
        metavar="'X,Y X,Y X,Y'",
        help="A polygon's corners, in metres from the sensor. Nothing outside it is reported.",
        expects="at least three (x, y) corners, in metres",
        empty="0,0 50,-30 50,30",
        parse=text.parse_region,
        unparse=text.region_as_text,
    )
    map_region: Any = _reporting(
        None,
        title="Where the team labels, on the map",
        metavar="FILE|'X,Y X,Y X,Y'",
        help="A region in world coordinates: corners, GeoJSON or its file, or these by scene.",
        empty="learn it; or a GeoJSON file",
        parse=text.parse_map_region,
        unparse=json.dumps,
        carries_over=True,
    )
    classes: SomeNames | None = _reporting(
        None, title="Only these label classes", help="The label classes to audit.", flag="--class"
    )
    class_map: dict[str, SomeNames] | None = _reporting(
        None,
        title="Classes that correspond, as predicted=label",
        metavar="PREDICTED=LABEL",
        help="The label classes that a predicted class stands for, instead of learning that.",
        expects="a dict from each predicted class to its label classes",
        parse=text.parse_class_map,
        unparse=text.class_map_as_text,
    )
    prioritize: Priorities = _reporting(
        (),
        title="Put first",
        help="Objects to put first. It changes priorities, never scores.",
        choices={"near": "Near objects", "moving": "Moving objects"},
    )
    use_lidar: bool = _reporting(
        True,
        title="Use the lidar's points",
        help="Use the point clouds, where there are files.",
        flag="--lidar/--no-lidar",
    )
    camera_model: str | None = _reporting(
        None,
        title="Camera model",
        metavar="NAME",
        empty="none",
        help="A pretrained 2D detector, to run on the pictures that decide the leading findings.",
    )
    min_score: float = _reporting(
        0.05,
        title="Lowest score to keep",
        help="Findings that score less are not stored.",
        ge=0,
        le=1,
        expects="between 0 and 1",
    )
    bundler: Any = option(None, "python", "Bundler", "A `Bundler` of your own, to match boxes in a frame.")
    scene_expression: str | None = option(None, "python", "Scene key", "Set from a view's dynamic groups.")

    @model_validator(mode="after")
    def _something_to_audit(self) -> Self:
        labels, predictions = Mention("label_field"), Mention("pred_field")
        if not (self.label_field or self.pred_field):
            raise FixyError("There is nothing to audit: ", predictions, " and ", labels, " are both empty")
        if self.task == "predictions" and not self.pred_field:
            raise FixyError(Mention("task", self.task), " ranks a model's mistakes, so needs a ", predictions)
        return self


class RunOptions(WorkerOptions):
    """Of a job that is stored under a key."""

    key: str = _running("fixy", title="Key", help="Names the run and prefixes its fields.")
    changed_only: bool = _running(
        False,
        title="Redo only the scenes that changed",
        help="Keep the key's model, and redo only the scenes that changed.",
    )


class AuditOptions(RunOptions, FitOptions):
    """Those of `compute_fixy`."""

    model: Any = _running(
        None,
        title="Saved model file",
        metavar="FILE",
        empty="none: learn from this data",
        help="A fitted model or its file, to judge by instead of learning. The key keeps it for later runs.",
    )
    relearn: bool = _running(
        False, title="Learn afresh from this data", help="Drop the model that the key keeps, and learn anew."
    )

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.relearn and self.model is not None:
            raise FixyError(pass_option("model"), " or ", Mention("relearn", True), ", not both")
        return self


class MendOptions(WorkerOptions):
    """Those of `mend_labels`. The rest are the run's own."""

    out_field: str = _running("mended", title="New field", help="Where the mended labels go.")
    key: str = _running("fixy", title="Run", help="The audit whose labels, settings and model to use.")
    overwrite: bool = _running(
        False,
        title="Replace edits made in that field",
        help="Also replace scenes whose mended boxes somebody has edited since.",
    )
    spec: Any = _running(
        None,
        title="Ranking",
        help="The ranking of your own that the audit used, if any.",
        parse=text.parse_spec,
    )
    bundler: Any = option(None, "python", "Bundler", "The `Bundler` of your own that the audit used, if any.")


class AssertionOptions(ReadingOptions):
    """What assertions read, whether they flag or correct."""

    min_confidence: FiniteFloat | None = _reporting(
        None, title="Lowest confidence", help="Less confident labels count as absent.", empty="any"
    )
    camera_field: str | None = _field(
        None, title="Camera's detections", help="A camera slice's 2D detections, for sensor_agreement."
    )
    camera_slice: str | None = _reading(
        None, title="Camera slice", help="The camera, where several slices hold its detections."
    )
    input_fields: Names = option(
        (), "python", "Input fields", "Further fields of each frame that assertions see as its `input`."
    )
