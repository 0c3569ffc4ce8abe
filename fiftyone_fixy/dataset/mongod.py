"""Finds a `mongod` for FiftyOne's embedded database, which some systems install without one.

`python -m fiftyone_fixy.dataset.mongod` provides one, from conda-forge if need be.
"""

import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from ..errors import FixyError

CONDA_CLIENTS = ("micromamba", "mamba", "conda")


def embedded_folder() -> Path:
    """The only place where FiftyOne looks. Found without importing FiftyOne, which takes seconds."""
    return Path(str(distribution("fiftyone-db").locate_file("fiftyone/db/bin")))


def find_mongod() -> str | None:
    """FiftyOne's own `mongod`, or else the one on PATH."""
    return shutil.which("mongod", path=embedded_folder()) or shutil.which("mongod")


def install_hint() -> str:
    return (
        "FiftyOne was installed without MongoDB, and there is no mongod on PATH. Do one of these:\n"
        "  - install it from conda-forge: conda install -c conda-forge mongodb\n"
        "  - install MongoDB Community Server: https://www.mongodb.com/docs/manual/installation/\n"
        "  - set FIFTYONE_DATABASE_URI to a MongoDB server of yours"
    )


def embed(mongod: str | Path | None) -> None:
    """Links `mongod` to where FiftyOne looks, unless one is there."""
    if shutil.which("mongod", path=embedded_folder()):
        return
    if mongod is None:
        raise FixyError(install_hint())
    link = embedded_folder() / Path(mongod).name
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)  # a link whose target has gone
    link.symlink_to(Path(mongod).absolute())


def fetch_mongod(prefix: Path) -> Path | None:
    """Installs conda-forge's MongoDB under `prefix`. None if there is no conda client, or it fails."""
    client = next(filter(None, map(shutil.which, CONDA_CLIENTS)), None)
    if client is None:
        return None
    print(f"Installing MongoDB from conda-forge into {prefix}", flush=True)
    command = [client, "create", "-qy", "-p", str(prefix), "--override-channels", "-c", "conda-forge"]
    return None if subprocess.run([*command, "mongodb"]).returncode else prefix / "bin" / "mongod"


def main() -> None:
    try:
        embed(find_mongod() or fetch_mongod(Path(sys.prefix, "mongodb")))
    except FixyError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
