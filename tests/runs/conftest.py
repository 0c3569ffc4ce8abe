import pytest


@pytest.fixture
def dataset(dataset_name):
    from audited import make_dataset

    return make_dataset(dataset_name)
