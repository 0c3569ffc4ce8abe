"""Files are written aside and then moved, so that a failure or a kill leaves the old one or the new."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

import psutil

from .errors import FixyError

_CLOCK_SLACK_S = 2.0


@contextmanager
def written_aside(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path of the same name to write to, which replaces `path` if the block ends without an error."""
    path = Path(path).expanduser()
    try:
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which must not be replaced
            yield path
            return
        target = path.resolve()  # so that a link stays a link
        with scratch_folder(target.parent, target.name) as folder:
            yield (draft := folder / path.name)
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise FixyError(f"Cannot write {path}: {error.strerror or error}") from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Writes UTF-8 aside, with the line ends that `text` has."""
    with written_aside(path) as draft:
        draft.write_text(text, "utf-8", newline="")


@contextmanager
def scratch_folder(parent: Path, purpose: str) -> Iterator[Path]:
    """A hidden folder that lasts for the block. Clears those that killed processes left for this purpose."""
    home = parent / f".fixy-{crc32(os.fsencode(purpose)):08x}"
    home.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=home) as folder:
            for other in home.glob("[0-9]*-*"):
                if _is_abandoned(other):
                    shutil.rmtree(other, ignore_errors=True)
            yield Path(folder)
    finally:
        with suppress(OSError):  # another process is still writing in it
            home.rmdir()


def _is_abandoned(folder: Path) -> bool:
    """Its process is gone. In a container, the retry often has the same process id, but started later."""
    try:
        started = psutil.Process(int(folder.name.partition("-")[0])).create_time()
        return bool(started > folder.stat().st_mtime + _CLOCK_SLACK_S)
    except (psutil.NoSuchProcess, FileNotFoundError):
        return True
