"""Makes the installed package known to the App, which finds plugins only in its plugins folder."""

import shutil
from pathlib import Path
from typing import Any

import fiftyone as fo
import fiftyone.plugins as fop
import yaml

from .. import __version__
from ..aside import write_text
from ..errors import FixyError
from . import OPERATORS
from .operator import PLUGIN

FIFTYONE_VERSIONS = ">=1.20.0,<1.23"  # bounded above, since the dataset room uses private names
APP_FOLDER = Path(__file__).parent


def install_plugin(overwrite: bool = False) -> Path:
    """Puts the plugin in FiftyOne's plugins folder, unless this version is there. Returns where it is."""
    present = next((plugin for plugin in fop.list_plugins(enabled="all") if plugin.name == PLUGIN), None)
    if present is None:
        return write_plugin(Path(fo.config.plugins_dir, PLUGIN))
    folder = Path(present.directory)
    if not overwrite:
        if present.version == __version__:
            return folder
        raise FixyError(
            f"{folder} holds version {present.version} of the plugin, and this package is {__version__}. "
            "Pass --overwrite to replace that folder"
        )
    if folder.is_symlink():
        folder.unlink()
    elif (folder / ".git").exists():
        raise FixyError(
            f"{folder} is a git checkout, which may hold work of yours. Update it, or move it away"
        )
    else:
        shutil.rmtree(folder)
    return write_plugin(folder)


def write_plugin(folder: Path) -> Path:
    """Writes what FiftyOne needs on disk. The Python code stays in the package."""
    shutil.copytree(APP_FOLDER / "review" / "panel", folder / "panel", dirs_exist_ok=True)
    shutil.copyfile(APP_FOLDER.parent / "plugin.py", folder / "plugin.py")
    write_text(folder / "fiftyone.yml", yaml.safe_dump(manifest(), sort_keys=False))
    return folder


def manifest() -> dict[str, Any]:
    return {
        "name": PLUGIN,
        "type": "plugin",
        "version": __version__,
        "description": "Finds mistakes in 3D box labels on lidar sequences",
        "fiftyone": {"version": FIFTYONE_VERSIONS},
        "py_entry": "plugin.py",
        "js_bundle": "panel/index.js",
        "operators": [operator().name for operator in OPERATORS],
        "panels": ["review"],
    }
