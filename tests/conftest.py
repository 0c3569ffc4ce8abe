"""Shared fixtures. Tests get a database, plugins and settings of their own, never the user's."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from servers import AppServer, Mongod

CHECKOUT = Path(__file__).parent.parent
SANDBOX = Path(tempfile.mkdtemp(prefix="fixy-tests-"))
MONGOD = Mongod(SANDBOX / "database")

# FiftyOne reads its settings when it is imported, and connects at the first query.
for name in [name for name in os.environ if name.startswith("FIFTYONE_")]:
    del os.environ[name]
os.environ.update(
    FIFTYONE_DATABASE_URI=MONGOD.uri,
    FIFTYONE_DO_NOT_TRACK="true",
    FIFTYONE_PLUGINS_DIR=str(SANDBOX / "plugins"),
    FIFTYONE_DEFAULT_DATASET_DIR=str(SANDBOX / "datasets"),
    FIFTYONE_CONFIG_PATH=str(SANDBOX / "config.json"),
    FIFTYONE_APP_CONFIG_PATH=str(SANDBOX / "app_config.json"),
    FIFTYONE_ANNOTATION_CONFIG_PATH=str(SANDBOX / "annotation_config.json"),
    FIFTYONE_EVALUATION_CONFIG_PATH=str(SANDBOX / "evaluation_config.json"),
    MPLBACKEND="Agg",
    OMP_NUM_THREADS="1",  # the tests themselves run on every core
)
(SANDBOX / "plugins").mkdir()
(SANDBOX / "plugins" / "fixy").symlink_to(CHECKOUT, target_is_directory=True)

# Registered before FiftyOne's own exit handler, so run after it: that one still needs the database.
atexit.register(shutil.rmtree, SANDBOX, ignore_errors=True)
atexit.register(MONGOD.stop)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among them
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)
        if {"browser", "real_data"} & set(item.fixturenames) or item.get_closest_marker("install"):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all of FiftyOne's modules again


@pytest.fixture(scope="session")
def database():
    """The URI of the tests' MongoDB. Child processes inherit it through the environment."""
    return MONGOD.start().uri


@pytest.fixture(scope="session", autouse=True)
def _database_if_fiftyone_was_imported(request):
    if "fiftyone" in sys.modules:
        request.getfixturevalue("database")


@pytest.fixture
def dataset_name(database):
    """An unused dataset name. Datasets whose names start with it are deleted after the test."""
    import fiftyone as fo

    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    fo.delete_datasets(f"{name}*")


@pytest.fixture
def small_demo(dataset_name, tmp_path):
    """A dataset of two short simulated drives with planted errors, not yet audited."""
    from fiftyone_fixy.demo.dataset import make_demo

    return make_demo(dataset_name, drives=2, frames=15, error_rate=0.4, media_dir=tmp_path, progress=False)


@pytest.fixture(scope="session")
def real_data():
    """The folder of KITTI, nuScenes and Lyft data that FIXY_TEST_DATA names."""
    if not (folder := os.environ.get("FIXY_TEST_DATA")):
        pytest.skip("FIXY_TEST_DATA is not set")
    return Path(folder).resolve(strict=True)


@pytest.fixture
def browser():
    """For one test only: while Playwright's event loop runs, `execute_operator` merely schedules a task."""
    from app_driver import chromium, find_chromium

    if not (executable := find_chromium()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Browser tests need Chromium on PATH")
    with chromium(executable) as launched:
        yield launched


@pytest.fixture(scope="session")
def app_server(database):
    with AppServer(SANDBOX) as server:
        yield server


@pytest.fixture
def app(browser, app_server, dataset_name, request):
    """A fresh window on the App, closed before the test's datasets go. Its last screenshot is kept."""
    from app_driver import App

    window = App(browser, app_server.url, CHECKOUT / "build" / "screenshots")
    yield window
    window.screenshot(request.node.name)
    window.close()
