"""A file is the old one or the new one, whatever happens while it is written."""

import os
import subprocess
import sys

import pytest

from fiftyone_fixy.aside import write_text, written_aside
from fiftyone_fixy.errors import FixyError


def test_a_failure_keeps_the_old_file(tmp_path):
    write_text(path := tmp_path / "new" / "model.json", "old")
    with pytest.raises(ZeroDivisionError), written_aside(path) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_retry_clears_what_a_killed_process_left(tmp_path):
    write_text(path := tmp_path / "model.json", "old")
    killed = (
        "import os, sys; from fiftyone_fixy.aside import written_aside\n"
        "with written_aside(sys.argv[1]) as draft: draft.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", killed, path], check=False).returncode == 9
    assert path.read_text() == "old"
    (left,) = tmp_path.glob(".*/*")
    (earlier := left.with_name(f"{os.getpid()}-x")).mkdir()  # of an earlier process that had this one's id
    os.utime(earlier, (0, 0))
    write_text(path, "new")
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    (path := tmp_path / "report.html").touch(0o600)
    (link := tmp_path / "latest.html").symlink_to(path)
    write_text(link, "new")
    assert link.is_symlink() and path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    (folder := tmp_path / "reports").mkdir()
    with pytest.raises(FixyError, match="reports"):
        write_text(folder, "new")
    assert list(tmp_path.iterdir()) == [folder]
