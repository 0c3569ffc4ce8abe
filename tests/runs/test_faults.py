"""Kills, a database restart, edits during a run, and two runs at once, all against real MongoDB."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from audited import LAYOUT, audit, documents, make_dataset, model, scene, users_part
from faults import act_until_killed

import fiftyone_fixy as fixy
from fiftyone_fixy import Audit, list_runs
from fiftyone_fixy.dataset import claims
from fiftyone_fixy.dataset.reading.scenes import DELETED_SAMPLES
from fiftyone_fixy.review import load_review
from fiftyone_fixy.run import driver, scoring


@pytest.fixture(autouse=True)
def short_lapse(request, monkeypatch):
    if "killed" in request.node.name:
        monkeypatch.setattr(claims, "LAPSE_S", 0.0)


def is_killed(dataset, writes, action=fixy.compute_fixy, **options):
    """Acts in a new process, which dies after so many writes. False if it got to the end."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fiftyone_fixy.run.compute", "fiftyone_fixy.run.runs"])
    process = context.Process(target=act_until_killed, args=(dataset.name, writes, action, options))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def passes_for_complete(dataset):
    return "fixy" in list_runs(dataset) and fixy.load_results(dataset, allow_incomplete=True).complete


@pytest.mark.slow
def test_a_first_run_killed_after_any_write_is_finished_by_the_next(dataset_name):
    options = LAYOUT | {"model": model(), "progress": False}
    dataset = make_dataset(dataset_name, count=2)
    before = documents(dataset)
    audit(dataset, **options)
    finished = documents(dataset)

    for writes in itertools.count(1):
        fixy.delete_results(dataset)
        if not is_killed(dataset, writes, **options):
            break
        assert users_part(documents(dataset)) == before
        assert not passes_for_complete(dataset) or documents(dataset) == finished
        assert audit(dataset, **options, changed_only=True).complete
        assert documents(dataset) == finished and dataset.has_saved_view("fixy queue")
    assert writes > 10


@pytest.mark.slow
def test_a_rerun_killed_after_any_write_keeps_verdicts_and_never_passes_off_a_mixture(dataset_name):
    options = LAYOUT | {"model": model(), "progress": False}
    dataset = make_dataset(dataset_name, count=2)
    first = audit(dataset, **options).findings[0]
    load_review(dataset).confirm(first)
    audit(dataset, **options, min_score=0.5)
    new = documents(dataset)
    verdicts = dataset.values("fixy_verdicts")

    for writes in itertools.count(1):
        audit(dataset, **options)
        old = documents(dataset)
        if not is_killed(dataset, writes, **options, min_score=0.5):
            break
        assert not passes_for_complete(dataset) or documents(dataset) in (old, new)
        assert dataset.values("fixy_verdicts") == verdicts
    assert writes > 4 and documents(dataset) == new != old


@pytest.mark.slow
def test_a_killed_deletion_is_not_taken_for_a_run_and_can_be_repeated(dataset_name):
    dataset = make_dataset(dataset_name, count=1)
    before = documents(dataset)
    for writes in itertools.count(1, 2):
        audit(dataset, model=model())
        finished = documents(dataset)
        if not is_killed(dataset, writes, fixy.delete_results):
            break
        assert not passes_for_complete(dataset) or documents(dataset) == finished
        if list_runs(dataset):
            fixy.delete_results(dataset)
        assert documents(dataset) == before
    assert writes > 4


def test_finishing_another_view_does_not_complete_a_stopped_run(dataset):
    steps = iter(Audit(dataset.skip(5), **LAYOUT, model=model()))
    next(steps)
    steps.close()

    results = audit(scene(dataset, 0), model=model())

    assert not results.complete and any("incomplete" in note for note in results.summary.notes)
    assert audit(dataset.skip(5), model=model()).complete


@pytest.mark.slow
def test_a_second_run_or_a_deletion_is_refused_while_one_is_going(dataset):
    first = Audit(dataset, **LAYOUT, model=model())
    steps = iter(first)
    next(steps)
    for action in (audit, fixy.delete_results):
        with pytest.raises(fixy.FixyError, match="Another run is using the key"):
            action(dataset)
    other = audit(dataset, key="other", model=model())
    list(steps)
    assert first.results.complete and first.results.findings == other.findings


def edit_before_writing(monkeypatch, edit, times):
    """Edits the first scene in the gap between reading it and writing its results."""
    left, write = iter(range(times)), driver.write_scene

    def edit_and_write(collection, stored, *args, **kwargs):
        if stored.scene.name == "drive-000" and next(left, None) is not None:
            edit()
        return write(collection, stored, *args, **kwargs)

    monkeypatch.setattr(driver, "write_scene", edit_and_write)


def relabel(dataset):
    added, deleted, reordered, moved, gone = scene(dataset, 0).sort_by("timestamp")[3:8]
    copy = added.ground_truth.detections[0].copy()
    copy.id, copy.index, copy.location = "0" * 24, 999, [30.0, 30.0, -1.0]
    added.ground_truth.detections.insert(0, copy)
    del deleted.ground_truth.detections[0]
    reordered.predictions.detections = reordered.predictions.detections[::-1]
    moved.ground_truth.detections[0].location[0] += 2
    for sample in (added, deleted, reordered, moved):
        sample.save()
    dataset.delete_samples(gone.id)


def test_edits_during_a_run_are_kept_and_scored(dataset, dataset_name, monkeypatch):
    edited_first = make_dataset(f"{dataset_name}-edited")
    relabel(edited_first)
    audit(edited_first, model=model())

    edit_before_writing(monkeypatch, lambda: relabel(dataset), times=1)
    counts = audit(dataset, model=model()).summary.counts

    assert documents(dataset) == documents(edited_first)
    assert (counts[scoring.REDONE], counts[DELETED_SAMPLES]) == (1, 1)


def test_a_sample_that_keeps_being_edited_is_skipped_counted_and_done_next_time(dataset, monkeypatch):
    sample = dataset[scene(dataset, 0).first().id]
    start = sample.ground_truth.detections[0].location[0]

    def nudge():
        sample.ground_truth.detections[0].location[0] += 1
        sample.save()

    edit_before_writing(monkeypatch, nudge, times=scoring.ATTEMPTS)
    results = audit(dataset, model=model())

    assert (results.summary.counts[scoring.SKIPPED], results.summary.samples) == (1, len(dataset) - 1)
    assert dataset.exists("fixy_score", False).values("id") == [sample.id]
    assert sample.ground_truth.detections[0].location[0] == pytest.approx(start + scoring.ATTEMPTS)
    assert results.rerun(changed_only=True).summary.scenes == 1 and sample.fixy_score is not None


def test_a_scene_deleted_during_a_run_is_counted(dataset, monkeypatch):
    edit_before_writing(monkeypatch, lambda: dataset.delete_samples(scene(dataset, 0)), times=1)
    summary = audit(dataset, model=model()).summary
    assert (summary.scenes, summary.counts[DELETED_SAMPLES]) == (2, 20)


@pytest.mark.slow
def test_the_database_crashes_and_restarts(tmp_path):
    """In a process of its own, since FiftyOne keeps to one database."""
    folder = Path(__file__).parent
    paths = os.pathsep.join(map(str, [folder, folder.parent]))
    command = [sys.executable, folder / "restart_database.py", tmp_path]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)
