"""Small simulated datasets, and ways to look at all that is stored about them."""

from functools import cache

import fiftyone.core.odm as foo
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.evaluation import plant_errors

LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}
FIELDS = ("ground_truth", "predictions")


@cache
def drives(count=3, frames=20):
    clean = simulate_drives(count, seed=1, frames=frames, objects=12, lidar=False)
    return [plant_errors(scene, seed=1, rate=0.5)[0] for scene in clean]


def make_dataset(name, count=3):
    """Every one has the same sample and label ids, so their results can be compared."""
    return ingest_scenes(drives(count), name)


def audit(samples, **options):
    return fixy.compute_fixy(samples, **LAYOUT | {"progress": False} | options)


def documents(dataset):
    """The samples as stored, without what differs between two copies of a dataset."""
    volatile = dict.fromkeys(["last_modified_at", "created_at", "filepath", "_rand", "_dataset_id"], False)
    return list(dataset._sample_collection.find({}, volatile).sort("_id"))


def users_part(value):
    if isinstance(value, dict):
        return {name: users_part(part) for name, part in value.items() if not name.startswith("fixy_")}
    return [users_part(part) for part in value] if isinstance(value, list) else value


def everything(dataset):
    """All that a run could leave behind."""
    dataset.reload()
    db, own = foo.get_db_conn(), {"_dataset_id": dataset._doc.id}
    return {
        "samples": documents(dataset),
        "schema": sorted(dataset.get_field_schema(flat=True)),
        "indexes": sorted(dataset.list_indexes()),
        "documents": [db[name].count_documents(own) for name in ("runs", "views", "workspaces")],
        "files": db.fs.files.count_documents({}),
        "claims": db.fixy_claims.count_documents({"_id": {"$regex": f"^{dataset._doc.id}"}}),
    }


@cache
def model():
    """Fitted once, for the tests that are not about learning."""
    return fit(drives(), Settings()).model


def scene(dataset, number):
    return dataset.match(F("scene") == f"drive-{number:03}")
