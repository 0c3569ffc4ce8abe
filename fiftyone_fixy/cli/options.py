"""The options that `audit` and `evaluate` share. They bear the names of `compute_fixy`'s arguments."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from .terminal import say

Dataset = Annotated[str, Argument(help="The dataset's name.")]
Key = Annotated[str, Option(help="Names the run and prefixes its fields.")]
View = Annotated[str | None, Option(help="Only this saved view.", rich_help_panel="Samples")]
Where = Annotated[
    list[str] | None,
    Option(metavar="FIELD=VALUE", help="Only samples with this value or tag.", rich_help_panel="Samples"),
]
Strings = list[str] | None


def field(description: str, *names: str, **more: Any) -> Any:
    return Option(
        *names, help=description, rich_help_panel="Fields (guessed if left out; '' for none)", **more
    )


def ranking(description: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=description, rich_help_panel="What to report", **more)


SceneField = Annotated[str | None, field("Says which drive a frame is from.")]
TimeField = Annotated[str | None, field("Timestamps or frame numbers.")]
PoseField = Annotated[str | None, field("From the boxes' frame to the world.")]
Fps = Annotated[float | None, field("Frames a second, if the time field counts frames.")]


def _shared(
    label_field: Annotated[str | None, field("The human labels.")] = None,
    pred_field: Annotated[Strings, field("A detector's boxes. Repeat for several.", metavar="NAME")] = None,
    scene_field: SceneField = None,
    time_field: TimeField = None,
    pose_field: PoseField = None,
    time_unit: Annotated[str | None, field("Of the timestamps.", metavar="s|ms|us|ns")] = None,
    fps: Fps = None,
    id_attr: Annotated[str | None, field("The box attribute that holds track ids.")] = None,
    ignore_attr: Annotated[str | None, field("Boxes with this attribute set are left out.")] = None,
    group_slice: Annotated[str | None, field("The 3D slice of a grouped dataset.")] = None,
    sensor_frame: Annotated[str | None, field("The boxes' frame among the static transforms.")] = None,
    in_world: Annotated[bool | None, field("The boxes' coordinates.", "--in-world/--in-sensor")] = None,
    guideline: Annotated[str | None, ranking("The labelling rules, as YAML.", metavar="FILE")] = None,
    max_range_m: Annotated[float | None, ranking("Nothing further from the sensor.")] = None,
    region: Annotated[str | None, ranking("Nothing outside this polygon.", metavar="'X,Y X,Y X,Y'")] = None,
    classes: Annotated[
        Strings, ranking("Only this label class. Repeat for several.", "--class", metavar="NAME")
    ] = None,
    class_map: Annotated[Strings, ranking("Classes that correspond.", metavar="PREDICTED=LABEL")] = None,
    prioritize: Annotated[Strings, ranking("Put these objects first.", metavar="near|moving")] = None,
    use_lidar: Annotated[bool | None, ranking("Count the points in boxes.", "--lidar/--no-lidar")] = None,
) -> None: ...


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Lets Typer see the options above in place of the command's `**options`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_shared).parameters.values()
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return command


def to_arguments(samples: Any, options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """`compute_fixy`'s arguments: the options given, then the defaults, then a guess at the fields."""
    from ..app.arguments import FIELDS, from_text, guess_fields

    arguments = defaults | {name: value for name, value in options.items() if value is not None}
    arguments = from_text(guess_fields(samples, arguments) | arguments)
    shown = {name: arguments[name] for name in FIELDS} | {"pred_field": ", ".join(arguments["pred_field"])}
    say("; ".join(f"{name}: {value or 'none'}" for name, value in shown.items()))
    return arguments
