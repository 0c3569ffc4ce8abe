"""`fixy demo` and `fixy install`."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from ..errors import FixyError
from .auditing import run_audit
from .datasets import connect, provide_mongod
from .terminal import say, wants_progress

LOOPBACK = "127.0.0.1"  # left to itself, FiftyOne listens on every address when in a container
DEMO_SMOOTH_SHARE = 0.4


def install(
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a copy that is there.")] = False,
) -> None:
    """Add the plugin to FiftyOne's plugins folder."""
    from ..app.install import install_plugin

    say(f"The plugin is in {install_plugin(overwrite)}")
    provide_mongod()


def demo(
    name: Annotated[str, Option(help="The dataset's name.")] = "fixy-demo",
    drives: Annotated[int | None, Option(min=1, show_default="4", help="How many to simulate.")] = None,
    frames: Annotated[int | None, Option(min=1, show_default="60", help="In each drive.")] = None,
    seed: Annotated[int | None, Option(min=0, show_default="0", help="Chooses the drives.")] = None,
    error_rate: Annotated[
        float | None, Option(min=0, max=1, show_default="0.2", help="The share of tracks that get an error.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a dataset of that name.")] = False,
    port: Annotated[int | None, Option(min=1, max=65535, help="For the App. By default a free one.")] = None,
    exit: Annotated[bool, Option("--exit", help="Exit instead of opening the App.")] = False,
) -> None:
    """Simulate drives with label errors, audit them and open the App."""
    connect()

    import fiftyone as fo

    from ..demo.dataset import make_demo

    choices = {"drives": drives, "frames": frames, "seed": seed, "error_rate": error_rate}
    given: dict[str, Any] = {option: value for option, value in choices.items() if value is not None}
    is_demo = fo.dataset_exists(name) and "planted_errors" in fo.load_dataset(name).info
    if is_demo and not (given or overwrite):
        dataset = fo.load_dataset(name)
        say(f"Keeping the simulated drives in {name!r} and their verdicts. --overwrite starts afresh.")
    else:
        say("Simulating drives with lidar, cameras, an imperfect detector and planted label errors")
        dataset = make_demo(
            name,
            smooth=DEMO_SMOOTH_SHARE,
            sensors=True,
            overwrite=overwrite,
            force=is_demo,  # verdicts on simulated drives were practice
            progress=wants_progress(),
            **given,
        )
    run_audit(dataset, top=10, scene_field="scene", time_field="timestamp", pose_field="pose")
    if not exit:
        serve(dataset, port)


def serve(dataset: Any, port: int | None) -> None:
    import fiftyone as fo

    from ..app.install import write_plugin
    from ..review import create_workspace
    from ..run.runs import load_results

    workspace = dataset.load_workspace(create_workspace(dataset, save_colors=True))
    queue = dataset.load_saved_view(load_results(dataset).queue_name)
    config = fo.app_config.copy()
    config.grid_zoom = 8  # tiles large enough to make out boxes
    port = free_port([port] if port else [fo.config.default_app_port, 0])
    # The App gets a plugins folder of its own, which leaves the user's as it is.
    with TemporaryDirectory(prefix="fixy-plugins-") as plugins, suppress(KeyboardInterrupt):
        write_plugin(Path(plugins, "fixy"))
        os.environ["FIFTYONE_PLUGINS_DIR"] = plugins
        session = fo.Session(
            queue, spaces=workspace, config=config, port=port, address=LOOPBACK, remote=not has_screen()
        )
        say(f"The App is at {session.url}. Ctrl+C ends it.")
        session.wait(-1)


def free_port(candidates: list[int]) -> int:
    """On a port that is taken, FiftyOne would take over the App that is running there."""
    for port in candidates:
        with suppress(OSError), socket.create_server((LOOPBACK, port)) as probe:
            return probe.getsockname()[1]
    raise FixyError(f"Cannot listen on port {candidates[0]}. Choose another with --port")


def has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
