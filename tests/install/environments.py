"""Virtual environments that hold FiftyOne alone, as a user has before installing Fixy."""

import os
import subprocess
import venv
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PIP_INSTALL = ["python", "-m", "pip", "install"]
FIFTYONE_COMMAND = ["python", "-c", "from fiftyone.core.cli import main; main()"]


def lend_fiftyone(folder):
    """Fills a folder with links to pip, FiftyOne and its requirements, which saves downloading a gigabyte."""
    waiting, seen = [("fiftyone", ""), ("pip", "")], set()
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        package = distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(package.locate_file(top))
        for need in map(Requirement, package.requires or ()):
            if need.marker is None or need.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(need.name), each) for each in ("", *need.extras)]
    return folder


class Environment:
    def __init__(self, folder, lent):
        self.folder, self.plugins = folder, folder / "plugins"
        venv.create(folder / "venv", symlinks=True)
        (self.site_packages,) = folder.glob("venv/lib/python*/site-packages")
        (self.site_packages / "fiftyone.pth").write_text(str(lent))
        self.env = os.environ | {"FIFTYONE_PLUGINS_DIR": str(self.plugins), "PYTHONPATH": ""}
        self.env["PIP_COMPILE"] = "0"  # most of what pip installs is never imported here

    def run(self, program, *arguments, status=0, **env):
        command = [self.folder / "venv" / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.env | env, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr
