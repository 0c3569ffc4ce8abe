"""Local processes and Dask give the findings of a plain run, and survive or report a worker's death."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from audited import LAYOUT, audit, documents, make_dataset, model, users_part
from fiftyone.operators import get_operator

import fiftyone_fixy as fixy
from fiftyone_fixy import Audit
from fiftyone_fixy.cli import main
from fiftyone_fixy.loa import TrackFeature
from fiftyone_fixy.run import learning, workers
from servers import LOOPBACK, free_port

pytestmark = pytest.mark.slow

SCENES = 8

SCRIPT = f"""
import sys
import fiftyone as fo
import fiftyone_fixy as fixy

print("started")
fixy.compute_fixy(fo.load_dataset(sys.argv[1]), **{LAYOUT}, num_workers=2, progress=False)
"""


@pytest.fixture
def dataset(dataset_name):
    return make_dataset(dataset_name, SCENES)


@pytest.fixture(scope="module")
def expected(database):
    dataset = make_dataset(None, SCENES)
    audit(dataset, num_workers=1)
    yield documents(dataset)
    dataset.delete()


@pytest.fixture(scope="module")
def client(database):
    distributed = pytest.importorskip("distributed")
    # Without a host, and over its in-process protocol, Dask finds its address by aiming a socket outward.
    with (
        distributed.LocalCluster(
            host=LOOPBACK,
            protocol="tcp",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # its health page; there is no dashboard
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("killed", [False, True])
def test_a_spare_process_changes_nothing_and_is_not_left_behind(dataset, expected, monkeypatch, killed):
    spares, fit = [], learning.fit

    def fit_and_watch(scenes, settings, spare):
        spares.append(psutil.Process(spare.submit(os.getpid).result()))
        if killed:
            spares[0].kill()
        return fit(scenes, settings, spare)

    monkeypatch.setattr(workers, "BOXES_FOR_A_SPARE", 0)
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    monkeypatch.setattr(learning, "fit", fit_and_watch)
    audit(dataset)
    assert documents(dataset) == expected
    assert [spare.is_running() for spare in spares] == [False]


def test_processes_work_from_a_script_without_a_main_guard(dataset, expected, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, script, dataset.name], stdout=subprocess.PIPE, text=True, check=True
    )
    assert done.stdout.count("started") == 1
    assert documents(dataset) == expected


def test_a_process_that_dies_stops_the_run_and_the_next_finishes_it(dataset, expected):
    others = set(psutil.Process().children())
    steps = iter(Audit(dataset, **LAYOUT, num_workers=2))
    while not next(steps).label.startswith("Scored"):
        pass
    for child in set(psutil.Process().children()) - others:
        if "popen_loky" in " ".join(child.cmdline()):
            child.kill()

    with pytest.raises(fixy.FixyError, match="A worker died"):
        list(steps)

    assert not fixy.load_results(dataset, allow_incomplete=True).complete
    assert users_part(documents(dataset)) == users_part(expected)
    assert audit(dataset, changed_only=True).complete and documents(dataset) == expected


def test_dask_gives_the_local_findings_and_listens_only_on_loopback(dataset, expected, client):
    audit(dataset, dask=client.scheduler.address)
    assert documents(dataset) == expected
    done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2 and sum(done.values()) >= SCENES and all(done.values())
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    assert {c.laddr.ip for process in processes for c in process.net_connections()} == {LOOPBACK}


def test_dask_mends_as_this_process_does(dataset, client):
    audit(dataset)
    before = tasks_done(client)
    here, there = (fixy.mend_labels(dataset, name, dask=dask) for name, dask in (("a", None), ("b", client)))
    assert here.changed == there.changed > 0 and tasks_done(client) > before
    assert dataset.values("a.detections.location") == dataset.values("b.detections.location")


def test_dask_from_the_command_line(dataset, expected, client):
    before = tasks_done(client)
    with pytest.raises(SystemExit, match="0"):
        main(["audit", dataset.name, "--dask", client.scheduler.address])
    assert documents(dataset) == expected and tasks_done(client) >= before + SCENES


def test_dask_from_a_delegated_operator(dataset, expected, client, monkeypatch):
    monkeypatch.setenv("FIFTYONE_ALLOW_LEGACY_ORCHESTRATORS", "true")
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", client.scheduler.address)
    before = tasks_done(client)
    get_operator("@fixy/fixy/compute_fixy")(dataset, **LAYOUT, dask=True, delegate=True)
    work = "from fiftyone.operators.delegated import DelegatedOperationService as Service\n"
    work += f"Service().execute_queued_operations(dataset_name={dataset.name!r})"
    subprocess.run([sys.executable, "-c", work], check=True)
    dataset.reload()
    dataset.delete_sample_field("fixy_thumbnail")  # which only operators draw
    assert documents(dataset) == expected and tasks_done(client) >= before + SCENES


def test_a_spec_of_ones_own_goes_to_workers_if_it_pickles_and_is_refused_if_not(dataset, client):
    class Height(TrackFeature):
        def feature(self, tracks):
            return tracks.mean(tracks.boxes.height)

    spec = fixy.Spec.default("tall").adding("missing_track", Height())
    local = audit(dataset, spec=spec)
    assert audit(dataset, key="far", spec=spec, dask=client).findings == local.findings
    with pytest.raises(fixy.FixyError, match=r"your own spec \(tall\)"):
        local.rerun()

    Height.lock = threading.Lock()
    with pytest.raises(fixy.FixyError, match="workers cannot run this job"):
        local.rerun(spec=spec, dask=client, changed_only=True)
    assert fixy.load_results(dataset).complete


def test_dask_finishes_when_a_worker_dies(dataset, expected, client):
    worker = next(iter(client.run(os.getpid).values()))
    run = Audit(dataset, **LAYOUT, dask=client)
    for step in run:
        if step.label.startswith("Scored 1 of"):
            os.kill(worker, signal.SIGKILL)
    assert run.results.complete and documents(dataset) == expected


def test_a_script_may_import_dask_first(database):
    pytest.importorskip("distributed")
    subprocess.run(
        [sys.executable, "-c", "import distributed; from fiftyone_fixy import compute_fixy"], check=True
    )


def test_a_scheduler_that_does_not_answer_is_named(dataset, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("fiftyone_fixy.run.workers.DASK_CONNECT_TIMEOUT_S", 0.5)
    with pytest.raises(fixy.FixyError, match="No Dask scheduler answers"):
        audit(dataset, dask=f"tcp://{LOOPBACK}:{free_port()}", model=model())
    assert not dataset.has_field("fixy_score")
