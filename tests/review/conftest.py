import car_park
import pytest
from reviewed import audit, grouped_copy, make_drives

from fiftyone_fixy.review import load_review


@pytest.fixture(scope="session")
def audited_drives(database, tmp_path_factory):
    """The dataset that the others are cloned from, and its planted errors."""
    dataset, errors = make_drives("audited-for-review", tmp_path_factory.mktemp("media"))
    audit(dataset)
    yield dataset, errors
    dataset.delete()


@pytest.fixture
def drives(audited_drives, dataset_name):
    return audited_drives[0].clone(dataset_name, persistent=True)


@pytest.fixture(scope="session")
def audited_groups(database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    flat, _ = make_drives("flat-for-review", folder)
    dataset = grouped_copy(flat, "grouped-for-review", folder)
    flat.delete()
    audit(dataset)
    yield dataset
    dataset.delete()


@pytest.fixture
def grouped(audited_groups, dataset_name):
    return audited_groups.clone(f"{dataset_name}-grouped", persistent=True)


@pytest.fixture
def review(drives):
    return load_review(drives, auditor="first")


@pytest.fixture(scope="session")
def audited_lot(database, tmp_path_factory):
    labels, found = car_park.tables()
    dataset = car_park.load(
        car_park.spoiled(labels), found, "lot-for-review", tmp_path_factory.mktemp("media")
    )
    audit(dataset)
    yield dataset
    dataset.delete()


@pytest.fixture
def lot(audited_lot, dataset_name):
    return audited_lot.clone(dataset_name, persistent=True)
