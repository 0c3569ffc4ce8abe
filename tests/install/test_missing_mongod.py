"""FiftyOne as pip leaves it where its download of MongoDB fails."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fiftyone_fixy.dataset.mongod import find_mongod

PROVIDE = ["fiftyone_fixy.dataset.mongod"]


@pytest.fixture
def machine(tmp_path):
    """Runs a module with an empty PATH, beside a `fiftyone-db` that has no mongod."""
    info = tmp_path / "fiftyone_db-1.dist-info"
    for folder in (info, tmp_path / "fiftyone" / "db", tmp_path / "bin"):
        folder.mkdir(parents=True)
    (info / "METADATA").write_text("Name: fiftyone-db\nVersion: 1\n")
    env = os.environ | {"PATH": str(tmp_path / "bin"), "PYTHONPATH": str(tmp_path)}
    del env["FIFTYONE_DATABASE_URI"]
    # Whatever happens, FiftyOne must not start or join the user's own database.
    env["FIFTYONE_DISABLE_SERVICES"] = "1"

    def run(command):
        return subprocess.run([sys.executable, "-m", *command], env=env, capture_output=True, text=True)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [PROVIDE, ["fiftyone_fixy.store.mongod"], ["fiftyone_fixy.cli", "audit", "any"]]
)
def test_the_message_says_what_to_install(machine, command):
    done = machine(command)
    assert done.returncode == 1
    assert "conda install -c conda-forge mongodb" in done.stderr
    assert "FIFTYONE_DATABASE_URI" in done.stderr
    assert "Traceback" not in done.stderr


def test_one_on_the_path_is_linked_over_a_broken_link(machine, tmp_path):
    (tmp_path / "bin" / "mongod").symlink_to(find_mongod())
    link = tmp_path / "fiftyone" / "db" / "bin" / "mongod"
    link.parent.mkdir()
    link.symlink_to(tmp_path / "gone")
    assert machine(PROVIDE).returncode == 0
    assert link.resolve() == Path(find_mongod()).resolve()


def test_a_failed_fetch_ends_in_the_same_message(machine, tmp_path):
    client = tmp_path / "bin" / "micromamba"
    client.write_text('#!/bin/sh\necho "asked for $@"; exit 1\n')
    client.chmod(0o755)
    done = machine(PROVIDE)
    assert "-c conda-forge mongodb" in done.stdout.partition("asked for")[2]
    assert done.returncode == 1
    assert "FIFTYONE_DATABASE_URI" in done.stderr
