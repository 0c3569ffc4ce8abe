"""`fixy import`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ..errors import FixyError
from .datasets import connect
from .terminal import say, wants_progress

cli = typer.Typer(no_args_is_help=True, help="Turn labels and detector results into a FiftyOne dataset.")

Root = Annotated[Path, Argument(exists=True, file_okay=False, help="The data's folder.")]
Name = Annotated[str, Argument(help="A name for the new dataset.")]
Results = Annotated[
    list[str] | None, Option(metavar="[FIELD=]PATH", help="A detector's results. Repeat for several.")
]
Lidar = Annotated[bool, Option(help="Convert the lidar files that are there.")]
MediaDir = Annotated[Path | None, Option(file_okay=False, help="Where to write the 3D scenes and points.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a dataset of that name.")]


@cli.command()
def kitti(
    root: Root,
    name: Name,
    results: Results = None,
    sequence: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this sequence. Repeat for several.")
    ] = None,
    camera: Annotated[bool, Option("--camera", help="Add the left colour camera as a slice.")] = False,
    camera_results: Results = None,
    lidar: Lidar = True,
    media_dir: MediaDir = None,
    overwrite: Overwrite = False,
) -> None:
    """KITTI tracking labels, calibration, poses, lidar and result folders."""
    from ..formats import import_kitti

    options = {"sequences": sequence, "camera": camera, "camera_results": parse_results(camera_results)}
    run(import_kitti, root, name, results, lidar=lidar, media_dir=media_dir, overwrite=overwrite, **options)


@cli.command("lyft", help="Lyft Level 5 tables, lidar and results files.")
@cli.command()
def nuscenes(
    root: Root,
    name: Name,
    results: Results = None,
    version: Annotated[str | None, Option(help="The tables' folder, if there are several.")] = None,
    scene: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this scene. Repeat for several.")
    ] = None,
    lidar: Lidar = True,
    media_dir: MediaDir = None,
    overwrite: Overwrite = False,
) -> None:
    """nuScenes tables, lidar and results files."""
    from ..formats import import_nuscenes

    options = {"version": version, "scenes": scene, "lidar": lidar}
    run(import_nuscenes, root, name, results, media_dir=media_dir, overwrite=overwrite, **options)


@cli.command()
def table(
    path: Annotated[Path, Argument(exists=True, dir_okay=False, help="A CSV file with a row for each box.")],
    name: Name,
    results: Results = None,
    column: Annotated[
        list[str] | None, Option(metavar="OURS=YOURS", help="Your name for a column. Repeat for several.")
    ] = None,
    fps: Annotated[float | None, Option(help="Frames a second, if the table has no times.")] = None,
    encoding: Annotated[str, Option(help="The files' text encoding.")] = "utf-8-sig",
    media_dir: MediaDir = None,
    overwrite: Overwrite = False,
) -> None:
    """A table of boxes, for formats of your own."""
    from ..app.arguments import split_pairs
    from ..formats import import_table

    options = {"columns": dict(split_pairs("--column", column or ())), "fps": fps, "encoding": encoding}
    run(import_table, path, name, results, media_dir=media_dir, overwrite=overwrite, **options)


def run(importer: Any, source: Path, name: str, results: list[str] | None, **options: Any) -> None:
    connect()
    dataset = importer(source, name, results=parse_results(results), progress=wants_progress(), **options)
    say(f"Imported {len(dataset):,} frames as {name!r}. Next: fixy audit {shlex.quote(name)}")


def parse_results(values: list[str] | None) -> list[str] | dict[str, str]:
    """Paths, or paths by field. A path that exists is a path, even with an equals sign in it."""
    from ..app.arguments import split_pairs

    values = values or []
    named = dict(split_pairs("--results", [v for v in values if "=" in v and not Path(v).exists()]))
    if named and len(named) < len(values):
        raise FixyError("Give each of the results a field of its own, as FIELD=PATH, or give none a field")
    return named or values
