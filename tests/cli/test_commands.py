import csv
import json
import os
import signal
import subprocess
import sys
import urllib.request
from io import StringIO
from types import SimpleNamespace

import fiftyone as fo
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fiftyone_fixy as fixy
from fiftyone_fixy.cli import main
from fiftyone_fixy.cli.terminal import printable, show_findings
from servers import free_port

FIELDS = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}


@pytest.fixture
def run(capsys, database):
    """Runs `fixy` in this process. An exception that would be a traceback fails the test."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert end.value.code == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run


def test_help_loads_no_heavy_library():
    script = (
        "import atexit, sys; from fiftyone_fixy.cli import main;"
        "atexit.register(lambda: print({'fiftyone', 'numpy', 'pymongo'} & set(sys.modules)));"
        "main(['audit', '--help'])"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Gate" in out
    assert out.endswith("set()\n")


@pytest.mark.slow
def test_audit_guesses_the_fields_and_findings_lists_them(run, small_demo, tmp_path):
    out = run("audit", small_demo.name, "--top", 1).out
    findings = list(fixy.compute_fixy(small_demo, key="direct", progress=False, **FIELDS).findings)
    assert "pose_field: pose" in out
    assert findings[0].reason in out

    assert all(finding.reason in run("findings", small_demo.name).out for finding in findings[:2])
    rows = list(csv.DictReader(StringIO(run("findings", small_demo.name, "--format", "csv").out)))
    assert [row["reason"] for row in rows] == [finding.reason for finding in findings]
    kind, output = findings[-1].kind, tmp_path / "found.JSON"
    run("findings", small_demo.name, "--kind", kind, "--top", 1, "--output", output)
    (record,) = json.loads(output.read_text())["findings"]
    assert record["reason"] == next(finding.reason for finding in findings if finding.kind == kind)


def test_the_demo_starts_afresh_on_request_but_spares_other_datasets(run, small_demo):
    name = small_demo.name
    again = ["demo", "--name", name, "--drives", 1, "--frames", 3, "--exit", "--overwrite"]
    fixy.compute_fixy(small_demo, progress=False, **FIELDS)
    review = fixy.load_review(small_demo)
    review.confirm(review.queue(1)[0])
    info, small_demo.info = dict(small_demo.info), {}
    assert "people's work" in run(*again, status=1).err
    small_demo.info = info
    run(*again)
    assert fixy.load_review(fo.load_dataset(name)).judged() == []


def test_options_reach_the_run_and_changed_only_repeats_them(run, small_demo, tmp_path):
    options = ["--max-range-m", 40, "--region", "-60,-60 60, -60 0,60", "--class", "car", "--no-lidar"]
    options += ["--class-map", "car=car", "--class-map", "car=truck", "--pose-field", ""]
    run("audit", small_demo.name, *options, "--save-model", tmp_path / "model.json")
    record = fixy.load_results(small_demo).record
    assert record.layout["pose_field"] is None
    assert (
        record.settings.items()
        >= {
            "max_range_m": 40,
            "region": [[-60, -60], [60, -60], [0, 60]],
            "classes": ["car"],
            "class_map": {"car": ["car", "truck"]},
            "use_lidar": False,
        }.items()
    )
    assert "Scored 0 boxes" in run("audit", small_demo.name, "--changed-only").out
    run("audit", small_demo.name, "--model", tmp_path / "model.json")
    record = fixy.load_results(small_demo).record
    assert record.given_model
    assert record.settings["classes"] is None


@pytest.mark.slow
def test_a_given_model_stays_until_the_user_asks_to_learn_afresh(run, small_demo, tmp_path):
    def is_given_after(*options):
        run("audit", small_demo.name, *options)
        return fixy.load_results(small_demo).record.given_model

    assert not is_given_after("--save-model", tmp_path / "model.json")
    assert is_given_after("--model", tmp_path / "model.json")
    assert is_given_after()
    assert fixy.compute_fixy(small_demo, progress=False, **FIELDS).record.given_model
    assert "--relearn" in run("audit", small_demo.name, "--class-map", "car=truck", status=1).err
    with pytest.raises(fixy.FixyError, match="relearn"):  # a view's clone has no model
        fixy.compute_fixy(small_demo.limit(99).clone(f"{small_demo.name}-copy"), **FIELDS)
    assert not is_given_after("--relearn")


@pytest.mark.slow
def test_a_second_audit_reads_the_dataset_as_the_first_did(run, small_demo):
    def layout_after(*options):
        run("audit", small_demo.name, *options)
        return fixy.load_results(small_demo).record.layout

    first = layout_after("--time-field", "frame", "--fps", 5, "--ignore-attr", "crowd", "--id-attr", "index")
    assert layout_after() == first
    assert layout_after("--time-unit", "s") == first | {"time_unit": "s", "fps": None}


@pytest.mark.slow
def test_the_gate_counts_the_batch_less_what_was_dismissed(run, small_demo):
    results = fixy.compute_fixy(small_demo, progress=False, **FIELDS)
    small_demo.match({"scene": "drive-001"}).tag_samples("$batch")
    batch = list(results.findings.where(scenes="drive-001", min_score=0.5))
    assert 0 < len(batch) < len(results.findings.where(min_score=0.5))
    gate = ["audit", small_demo.name, "--changed-only", "--where", "tags=$batch", "--fail-above", 0.5]
    assert f": {len(batch)}, with 0 allowed" in run(*gate, status=3).err
    run(*gate, "--allow", len(batch) - 1, status=3)
    assert "Passed" in run(*gate, "--allow", len(batch)).out
    fixy.load_review(small_demo).dismiss(batch[0])
    run(*gate, "--allow", len(batch) - 1)


def test_the_gate_judges_a_stored_run_of_assertions(run, small_demo):
    count = len(fixy.run_assertions(small_demo, progress=False, **FIELDS).findings)
    for command in ("gate", "audit"):
        gate = [command, small_demo.name, "--key", "assertions", "--fail-above", 0]
        assert "Passed" in run(*gate, "--allow", count).out
        run(*gate, "--allow", count - 1, status=3)


def test_a_gate_below_the_lowest_kept_score_lowers_that(run, small_demo):
    run("audit", small_demo.name, "--min-score", 1, "--fail-above", 0.3, status=3)
    assert fixy.load_results(small_demo).record.settings["min_score"] == 0.3


def test_user_errors_are_one_message(run, small_demo, tmp_path):
    name = small_demo.name
    cases = {
        "no dataset '[red]x'. Datasets: ": ["audit", "[red]x"],
        "--label-field nowhere": ["audit", name, "--label-field", "nowhere"],
        "no saved view 'v'": ["audit", name, "--view", "v"],
        "NAME=VALUE": ["audit", name, "--where", "scene"],
        "type int, not 'x'": ["audit", name, "--where", "frame=x"],
        "'pose' is not one": ["audit", name, "--where", "pose=x"],
        "no samples": ["audit", name, "--where", "scene=x", "--fail-above", 0.5],
        "--region takes corners": ["audit", name, "--region", "1 2 3"],
        "--task must be": ["audit", name, "--task", "x"],
        "No installed package offers 'mine'": ["audit", name, "--spec", "mine"],
        "--fail-above": ["audit", name, "--allow", 1],
        "there is no folder": ["audit", name, "--save-model", tmp_path / "no" / "model.json"],
        "no Fixy run": ["findings", name],
        ".csv or .json": ["findings", name, "--output", tmp_path / "found.xlsx"],
        "--plot must end in": ["evaluate", name, "--plot", tmp_path / "plot.doc"],
        "label_02": ["import", "kitti", tmp_path, f"{name}-kitti"],
        "--overwrite": ["demo", "--name", name, "--seed", 1, "--exit"],
    }
    for cause, arguments in cases.items():
        message = run(*arguments, status=1).err
        assert message.startswith("Error: ")
        assert cause in message
    assert fixy.list_runs(small_demo) == []


def test_names_are_not_markup_control_codes_or_formulas(run, small_demo):
    names = {"drive-000": "[/red]:smile:\x1b[2J", "drive-001": "=1+1"}
    small_demo.set_values("scene", [names[scene] for scene in small_demo.values("scene")])
    run("audit", small_demo.name)
    table = run("findings", small_demo.name, "--top", 100).out
    assert r"[/red]:smile:\x1b[2J" in table
    rows = csv.DictReader(StringIO(run("findings", small_demo.name, "--format", "csv").out))
    assert "'=1+1" in {row["scene"] for row in rows}


def test_a_narrow_terminal_gets_each_reason_below_its_finding(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    reason = "The detector sees this car in 39 frames, and nobody labelled it."
    where = {"scene": "[/red]", "frames": (2, 40)}
    show_findings([SimpleNamespace(score=0.9, kind="missing_track", label="car", reason=reason, **where)])
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("0.90") and first.endswith("car  [/red]:2-40")
    assert second.strip() == reason


@given(st.text())
def test_printed_text_holds_no_control_codes(text):
    assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in printable(text).replace("\n", ""))
    if text.isprintable():
        assert printable(text) == text


def test_evaluate_writes_its_report_and_leaves_the_dataset(run, small_demo, tmp_path):
    stamps = small_demo.values("last_modified_at")
    outputs = ["--json", tmp_path / "report.json", "--plot", tmp_path / "report.png"]
    out = run("evaluate", small_demo.name, "--plantings", 1, "--kind", "missing_track", *outputs).out
    assert "paper" in out
    assert json.loads((tmp_path / "report.json").read_text())
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")
    assert small_demo.values("last_modified_at") == stamps


def test_import_table_with_named_results(run, dataset_name, tmp_path):
    header = "scene,frame,what,x,y,z,length,width,height,yaw"
    (tmp_path / "labels.csv").write_text(f"{header}\na,0,car,5,0,0,4,2,1.5,0\na,1,car,6,0,0,4,2,1.5,0\n")
    (tmp_path / "found.csv").write_text(f"{header},score\na,0,car,5,0,0,4,2,1.5,0,0.9\n")
    options = ["--results", f"model_a={tmp_path / 'found.csv'}", "--column", "label=what", "--fps", 10]
    assert "2 frames" in run("import", "table", tmp_path / "labels.csv", dataset_name, *options).out
    assert fo.load_dataset(dataset_name).values("model_a.detections.confidence", unwind=True) == [0.9]


def test_import_and_audit_kitti(run, real_data, dataset_name):
    kitti = real_data / "kitti-tracking"
    options = ["--results", kitti / "results" / "pointrcnn", "--sequence", "0003", "--sequence", "0012"]
    assert "222 frames" in run("import", "kitti", kitti, dataset_name, *options).out
    assert "222 samples of 2 scenes" in run("audit", dataset_name).out


@pytest.mark.parametrize(
    ("command", "folder", "options", "frames"),
    [("nuscenes", "nuscenes-mini", ["--scene", "scene-0103"], 40), ("lyft", "lyft-one-sample", [], 1)],
)
def test_import_tables(run, real_data, dataset_name, command, folder, options, frames):
    run("import", command, real_data / folder, dataset_name, *options)
    assert len(fo.load_dataset(dataset_name)) == frames


@pytest.mark.slow
def test_the_demo_serves_its_own_plugin_and_keeps_verdicts(run, dataset_name, tmp_path):
    out = run("demo", "--name", dataset_name, "--drives", 1, "--frames", 15, "--exit").out
    dataset = fo.load_dataset(dataset_name)
    best = fixy.load_results(dataset).findings[0]
    assert best.reason in out
    fixy.load_review(dataset).confirm(best)

    port = free_port()
    env = os.environ | {"FIFTYONE_PLUGINS_DIR": str(tmp_path), "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    command = [sys.executable, "-m", "fiftyone_fixy.cli", "demo", "--name", dataset_name, "--port", str(port)]
    with subprocess.Popen(
        command,
        env=env,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as demo:
        try:
            address = next(line for line in demo.stdout if "The App is at" in line)
            assert f"http://127.0.0.1:{port}" in address
            local = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            plugins = json.load(local.open(f"http://127.0.0.1:{port}/plugins"))["plugins"]
            (ours,) = [plugin for plugin in plugins if plugin["name"] == "@fixy/fixy"]
            assert local.open(f"http://127.0.0.1:{port}{ours['js_bundle_server_path']}").status == 200
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
    assert fixy.load_review(dataset).progress().confirmed == 1
