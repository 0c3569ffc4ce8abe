import pytest
from forms_driver import FIELDS

import fiftyone_fixy as fixy
from fiftyone_fixy.demo.dataset import make_demo


@pytest.fixture(scope="session")
def audited_demo(database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    dataset = make_demo(
        "audited-for-app", drives=2, frames=15, error_rate=0.4, media_dir=folder, progress=False
    )
    fixy.compute_fixy(dataset, progress=False, **FIELDS)
    yield dataset
    dataset.delete()


@pytest.fixture
def audited(audited_demo, dataset_name):
    """Two short simulated drives, with the run "fixy"."""
    return audited_demo.clone(dataset_name, persistent=True)
