"""The files and folders that users and deliveries name."""

import os
from pathlib import Path

from ..errors import FixyError

PathLike = str | Path


def path_at(path: PathLike) -> Path:
    found = Path(os.path.abspath(Path(path).expanduser()))
    if not found.exists():
        raise FixyError(f"There is no file or folder {found}")
    return found


def folder_at(path: PathLike) -> Path:
    if not Path(path).expanduser().is_dir():
        raise FixyError(f"{path} is not a folder")
    return path_at(path)


def inside(folder: Path, name: str, follow_links: bool = False) -> Path:
    """The file that a delivery names, which must not lead out of the folder."""
    settle = os.path.abspath if follow_links else os.path.realpath
    path = folder / name.replace("\\", "/")
    if "\0" in name or not Path(settle(path)).is_relative_to(settle(folder)):
        raise FixyError(f"The delivery names {name!r}, which leads out of {folder}. Move that file into it.")
    return path


def cloud_stem(name: str) -> str:
    """A cloud's name without its folder and suffixes."""
    name = name.replace("\\", "/").rpartition("/")[2]
    for suffix in (".bin", ".pcd", ".ply", ".feather", ".npy"):
        name = name.removesuffix(suffix)
    return name
