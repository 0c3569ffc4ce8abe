"""An import loses nobody's work and leaves nothing half made."""

import subprocess
import sys

import fiftyone as fo
import pandas as pd
import pytest

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.ingest import check_name, ingest_scenes
from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.formats import import_table

CAR = {"label": "car", "x": 1.0, "y": 2.0, "z": 0.0, "l": 4.0, "w": 2.0, "h": 1.5, "yaw": 0.0}
TABLE = pd.DataFrame(CAR | {"scene": "a", "time": [0, 0.1], "occluded": [1, 0.5]})


def redraw(dataset):
    sample = dataset.first()
    sample.ground_truth.detections[0].location = [1.5, 2, 0]
    sample.save()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "message"),
    [
        (redraw, "labels that were edited"),
        (lambda dataset: dataset.set_values("ground_truth.detections.occluded", [[0], [0]]), "were edited"),
        (lambda dataset: dataset.limit(1).tag_labels("check"), "labels that were edited or tagged"),
        (lambda dataset: dataset.tag_samples("accepted"), "tags on 2 samples"),
    ],
)
def test_edits_are_dropped_only_by_force(work, message, dataset_name):
    import_table(TABLE, dataset_name).first().save()
    dataset = import_table(TABLE, dataset_name, overwrite=True)
    work(dataset)
    with pytest.raises(fixy.FixyError, match=message):
        import_table(TABLE[:1], dataset_name, overwrite=True)
    assert len(fo.load_dataset(dataset_name)) == 2
    assert len(import_table(TABLE[:1], dataset_name, overwrite=True, force=True)) == 1
    assert dataset.deleted


def test_a_verdict_stops_an_overwrite_and_an_audit_does_not(small_demo):
    def verdict_given_during_the_import():
        review = fixy.load_review(small_demo)
        review.dismiss(review.queue(1)[0])
        yield simulate_drive(frames=1, lidar=False)

    fixy.compute_fixy(small_demo, scene_field="scene", time_field="timestamp", pose_field="pose")
    check_name(small_demo.name, overwrite=True)
    with pytest.raises(fixy.FixyError, match="1 verdict"):
        ingest_scenes(verdict_given_during_the_import(), small_demo.name, overwrite=True)
    assert len(fixy.load_review(small_demo).judged()) == 1


def test_a_source_without_frames_or_boxes_is_not_imported_silently(dataset_name, caplog):
    with pytest.raises(fixy.FixyError, match="holds no frames"):
        ingest_scenes([], dataset_name)
    assert len(import_table(TABLE.assign(**dict.fromkeys(CAR)), dataset_name)) == 2
    assert "holds no boxes" in caplog.text


def test_an_attributes_type_holds_the_values_of_every_scene(dataset_name):
    scenes = [simulate_drive(name=name, frames=1, lidar=False) for name in "ab"]
    for scene, (share, state) in zip(scenes, [(1, 2), (0.5, "hidden")], strict=True):
        scene.boxes.attributes.update(share=[share] * len(scene.boxes), state=[state] * len(scene.boxes))
    dataset = ingest_scenes(scenes, dataset_name)
    boxes = [sample.ground_truth.detections[0] for sample in dataset]
    assert [(box.share, box.state) for box in boxes] == [(1, 2), (0.5, "hidden")]


@pytest.mark.slow
def test_a_killed_import_is_never_listed_and_the_next_one_frees_its_room(dataset_name, tmp_path):
    code = f"""
import os
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drive
def scenes():
    yield simulate_drive(frames=2, lidar=False)
    os.kill(os.getpid(), 9)
ingest_scenes(scenes(), {dataset_name!r}, media_dir={str(tmp_path)!r})"""
    listed, stored = fo.list_datasets(), fo.core.odm.get_db_conn().datasets
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert fo.list_datasets() == listed
    assert stored.count_documents({"name": {"$regex": "^fixy-draft"}}) == 1
    (left,) = tmp_path.iterdir()
    import_table(TABLE, dataset_name, media_dir=tmp_path)
    assert not left.exists() and not stored.count_documents({"name": {"$regex": "^fixy-draft"}})


@pytest.mark.slow
@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_overwrite_that_dies_at_its_renames_leaves_the_old_dataset_or_the_new(renames, dataset_name):
    import_table(TABLE, dataset_name)
    code = f"""
import os
from pymongo.collection import Collection
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drive
write = Collection.bulk_write
def die(self, updates, **options):
    if self.name != "datasets":
        return write(self, updates, **options)
    for update in updates[:{renames}]:
        write(self, [update])
    os.kill(os.getpid(), 9)
Collection.bulk_write = die
ingest_scenes([simulate_drive(frames=3, lidar=False)], {dataset_name!r}, overwrite=True)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    import_table(TABLE, f"{dataset_name}-other")  # which also makes up for a server that stopped halfway
    stored = fo.core.odm.get_db_conn()
    frames = stored[stored.datasets.find_one({"name": dataset_name})["sample_collection_name"]]
    assert frames.count_documents({}) == (3 if renames == 2 else 2)
    assert not stored.datasets.count_documents({"name": {"$regex": "^fixy-draft"}})
