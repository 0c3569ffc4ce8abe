"""Running a script with the package of a format's makers, in a virtual environment that is kept for it."""

import fcntl
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

HOME = Path(os.environ.get("FIXY_MAKERS_DIR") or Path(tempfile.gettempdir(), f"fixy-makers-{os.getuid()}"))


def python_with(packages):
    """The first call installs them, which takes up to a few minutes."""
    venv = HOME / re.sub(r"[^\w.]+", "-", " ".join([*packages, f"py{sys.version_info.minor}"]))
    HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    with Path(f"{venv}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (venv / "ready").exists():
            _run(sys.executable, "-m", "venv", "--clear", venv)
            _run(venv / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *packages)
            (venv / "ready").touch()
    return venv / "bin/python"


def run_with(packages, script, *args):
    """What the script prints as JSON on its last line, if anything. Its tests belong in the slow tier."""
    printed = _run(python_with(packages), "-c", textwrap.dedent(script), *args).splitlines()
    return json.loads(printed[-1]) if printed else None


def _run(*command):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env, cwd=HOME)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
