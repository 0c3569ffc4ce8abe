"""Each way to install, in a new environment outside the checkout. These reach the package index."""

import json
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import yaml
from environments import FIFTYONE_COMMAND, PIP_INSTALL, Environment, lend_fiftyone

import fiftyone_fixy as fixy

pytestmark = pytest.mark.install

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent

USERS_PROJECT = """
[project]
name = "our-checks"
version = "1"
[project.entry-points."fiftyone_fixy.specs"]
ours = "our_checks:SPEC"
"""
USERS_MODULE = """
from fiftyone_fixy import Spec
from fiftyone_fixy.loa import KDEObsDistribution

class Slenderness(KDEObsDistribution):
    def feature(self, box):
        return box.length / box.width

SPEC = Spec.default("ours").adding("missing_track", Slenderness())
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "venv")
    return shutil.copytree(CHECKOUT, tmp_path_factory.mktemp("source") / "fiftyone-fixy", ignore=ignored)


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    """Built from the source distribution, which tests that too."""
    folder = tmp_path_factory.mktemp("dist")
    copy = shutil.copytree(source, folder / "source")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, copy], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def archive_url(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    shutil.make_archive(folder / "main", "zip", source.parent)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/main.zip"
        server.shutdown()


@pytest.fixture(scope="module")
def lent(tmp_path_factory):
    return lend_fiftyone(tmp_path_factory.mktemp("fiftyone"))


@pytest.fixture
def user(tmp_path, lent, database):
    return Environment(tmp_path / "my v1.2 project", lent)


def main_job(user, dataset, spec="default", workers=1):
    user.run("python", HERE / "main_job.py", dataset.name, spec, str(workers))
    report = json.loads((user.folder / "report.json").read_text())
    manifest = yaml.safe_load((CHECKOUT / "fiftyone.yml").read_text())
    assert sorted(report["operators"]) == sorted(manifest["operators"])
    assert report["copies"] == ["fiftyone_fixy.engine.spec"]
    shipped = {file.name for file in Path(report["panel"]).parent.iterdir()}
    assert shipped == {file.name for file in (CHECKOUT / manifest["js_bundle"]).parent.iterdir()}
    dataset.reload()
    assert fixy.load_results(dataset).findings.where(kinds="missing_track")
    return report


def test_the_downloaded_folder_alone(user, archive_url, small_demo):
    user.run(*FIFTYONE_COMMAND, "plugins", "download", archive_url, no_proxy="127.0.0.1")
    user.run(*FIFTYONE_COMMAND, "plugins", "requirements", "@fixy/fixy", "--install")
    report = main_job(user, small_demo, workers=2)  # they too must find a package that pip never saw
    assert Path(report["package"]).is_relative_to(user.plugins)


def test_a_wheel_and_fixy_install(user, wheel, small_demo):
    user.run(*PIP_INSTALL, wheel)
    assert str(user.plugins) in user.run("fixy", "install")
    assert Path(main_job(user, small_demo)["package"]).is_relative_to(user.site_packages)


def test_pip_from_a_git_url(user, source, small_demo, tmp_path):
    repository = shutil.copytree(source, tmp_path / "repository")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    user.run(*PIP_INSTALL, f"git+{repository.as_uri()}")
    user.run("fixy", "install")
    assert Path(main_job(user, small_demo)["package"]).is_relative_to(user.site_packages)


def test_plugin_and_package_together_with_a_users_feature(user, source, wheel, small_demo, tmp_path):
    shutil.copytree(source, user.plugins / "fixy v0.1")
    (project := tmp_path / "our-checks").mkdir()
    (project / "pyproject.toml").write_text(USERS_PROJECT)
    (project / "our_checks.py").write_text(USERS_MODULE)
    user.run(*PIP_INSTALL, wheel, project)

    report = main_job(user, small_demo, "ours", workers=2)
    assert report["specs"] == ["default", "paper", "ours"]
    assert Path(report["package"]).is_relative_to(user.site_packages)
    finding = fixy.load_results(small_demo).findings.where(kinds="missing_track")[0]
    assert "Slenderness" in [evidence.name for evidence in finding.evidence]
