"""Exports, loaded by Supervisely's SDK and by Datumaro, which reads and writes these formats for CVAT."""

import json

import fiftyone as fo
import numpy as np
import pytest
from deliveries import episode
from makers import run_with
from round_trips import edit_at_random, imported
from test_tool_exports import BOXES, parked_cars
from tool_files import cloud_project, unzipped

import fiftyone_fixy as fixy
from fiftyone_fixy.formats import export_labels

pytestmark = pytest.mark.slow

DATUMARO, SUPERVISELY = ["datumaro==1.13.12"], ["supervisely==6.74.51"]
LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "use_lidar": False, "progress": False}

LIST_CUBOIDS = """
    import json, sys, datumaro
    items = sorted(datumaro.Dataset.import_from(*sys.argv[1:]), key=lambda item: item.attributes["frame"])
    assert all(item.media.has_data for item in items)
    print(json.dumps([[[*a.position, *a.scale, *a.rotation] for a in item.annotations] for item in items]))
"""

# What CVAT does between an upload and an export: text attributes, tracks counted anew, and no clouds.
# The labeller deletes the twin, and makes the proposed box a car of the track that has the gap.
THROUGH_CVAT = """
    import json, sys, datumaro as dm
    source, target, format, declared = *sys.argv[1:4], json.loads(sys.argv[4])
    dataset = dm.Dataset.import_from(source, "sly_pointcloud")
    classes, items, tracks = dataset.categories()[dm.AnnotationType.label], [], {}
    for item in sorted(dataset, key=lambda item: item.id):
        kept = []
        for box in item.annotations:
            name, proposed = box.attributes["fixy_track"], classes[box.label].name != "car"
            texts = {key: str(box.attributes.get(key, "")) for key in declared}
            if name != "twin" and (not proposed or declared):
                texts |= {"occluded": False, "keyframe": box.attributes["keyframe"]}
                if format == "sly_pointcloud":
                    texts["track_id"] = tracks.setdefault("car-2" if proposed else name, 50 - len(tracks))
                box.attributes, box.label = texts, classes.find("car")[0]
                kept.append(box)
            elif proposed:
                box.attributes = {"occluded": False}
                kept.append(box)
        items.append(item.wrap(annotations=kept, attributes={"frame": len(items), "labels": []}))
    edited = dm.Dataset.from_iterable(items, categories=dataset.categories(), media_type=dataset.media_type())
    options = {"reindex": True} if format == "kitti_raw" else {"allow_undeclared_attrs": True}
    edited.export(target, format, **options)
"""

UNEDITED = """
    import sys, datumaro
    datumaro.Dataset.import_from(sys.argv[1], "sly_pointcloud").export(sys.argv[2], "sly_pointcloud")
"""

OPEN_PROJECT = """
    import json, sys, supervisely as sly
    episodes = sys.argv[2] == "episodes"
    kind = sly.PointcloudEpisodeProject if episodes else sly.PointcloudProject
    project = kind(sys.argv[1], sly.OpenMode.READ)
    figures = []
    for dataset in project.datasets:
        if episodes:
            figures += dataset.get_ann(project.meta).figures
        else:
            figures += [f for name in dataset for f in dataset.get_ann(name, project.meta).figures]
    cuboids = [(f.geometry, f.parent_object) for f in figures if f.geometry.geometry_name() == "cuboid_3d"]
    print(json.dumps([
        [box.position.x, box.dimensions.y, owner.obj_class.name, [tag.name for tag in owner.tags]]
        for box, owner in cuboids
    ]))
"""


@pytest.mark.parametrize(
    ("format", "theirs", "size"),
    [
        ("cvat", "sly_pointcloud", [4.4, 1.8, 1.5]),
        ("datumaro_kitti", "kitti_raw", [4.4, 1.8, 1.5]),
        ("tracklets", "kitti_raw", [1.8, 4.4, 1.5]),  # CVAT's fork of Datumaro reads h and w the other way
    ],
)
def test_datumaro_reads_the_boxes_and_clouds(format, theirs, size, tmp_path):
    export_labels(parked_cars(tmp_path), tmp_path / "task.zip", format)
    frames = run_with(DATUMARO, LIST_CUBOIDS, unzipped(tmp_path / "task.zip", tmp_path / "task"), theirs)
    wanted = [[10 + 8 * car, 4, -1, *size, 0, 0, 0.12] for car in range(6)]
    assert len(frames) == 12 and np.allclose(frames[0], wanted)


@pytest.mark.parametrize(
    ("format", "declared"), [("sly_pointcloud", True), ("sly_pointcloud", False), ("kitti_raw", False)]
)
def test_an_export_that_was_edited_in_cvat_is_a_redelivery(format, declared, tmp_path):
    dataset = parked_cars(tmp_path, twin=True, gap=True)
    fixy.compute_fixy(dataset, None, **LAYOUT)
    review = fixy.load_review(dataset)
    for kind in ("duplicate_label", "missing_label"):
        review.confirm(review.queue(1, kinds=kind)[0])
    export_labels(dataset, tmp_path / "out", "cvat", findings=review.to_relabel())
    names = [each["name"] for each in json.loads((tmp_path / "out/labels.json").read_text())[0]["attributes"]]
    source, edited = unzipped(tmp_path / "out/東京.zip", tmp_path / "uploaded"), tmp_path / "task_7"
    run_with(DATUMARO, THROUGH_CVAT, source, edited, format, json.dumps(names * declared))
    if format == "kitti_raw":  # as CVAT's fork has them
        text = (path := edited / "tracklet_labels.xml").read_text()
        path.write_text(text.replace("<h>4.4</h>", "<h>1.8</h>").replace("<w>1.8</w>", "<w>4.4</w>"))

    rework = fixy.load_redelivery(dataset, edited, "cvat", audit_options={"progress": False})
    outcomes = [
        sorted(f.kind for f in own) for own in (rework.fixed, rework.still_wrong, rework.newly_broken)
    ]
    gap = ["missing_label"]
    assert outcomes == [["duplicate_label", *gap * declared], gap * (not declared), []]
    places, tracks = dataset.values([f"{BOXES}.location", f"{BOXES}.index"], unwind=True)
    assert (
        len(places) == 71 + declared
        and len({(round(x), n) for (x, *_), n in zip(places, tracks, strict=True)}) == 6
    )
    if declared:
        assert dataset.distinct(f"{BOXES}.original_id") == [f"car-{n}" for n in range(6)]
        assert [dataset.distinct(f"{BOXES}.{name}") for name in ("occluded", "plate")] == [[2], ["[4]"]]


def test_a_real_episode_that_nobody_edited_in_cvat_comes_back_as_it_was(real_data, tmp_path):
    dataset = imported("supervisely", real_data / "lyft-supervisely", lidar=False, camera=False)
    fixy.compute_fixy(dataset, None, **LAYOUT)
    review, paths = fixy.load_review(dataset), [f"{BOXES}.{name}" for name in ("id", "original_id", "label")]
    before = dataset.values(paths)
    export_labels(dataset, tmp_path / "out.zip", "cvat", findings=review.queue(10))
    run_with(DATUMARO, UNEDITED, unzipped(tmp_path / "out.zip", tmp_path / "uploaded"), tmp_path / "task_7")
    rework = fixy.load_redelivery(dataset, tmp_path / "task_7", "cvat", audit_options={"progress": False})
    assert (rework.fixed, rework.newly_broken, dataset.values(paths)) == ([], [], before)


@pytest.mark.parametrize(
    ("format", "folder", "boxes"),
    [
        ("cvat", "cvat-sly", 3),
        ("cvat", "cvat-kitti-raw", 4),
        ("sustechpoints", "sustechpoints", 87),
        ("openlabel", "tumtraf", 15),
    ],
)
def test_a_tools_own_sample_is_imported_audited_and_exported(format, folder, boxes, real_data, tmp_path):
    dataset = imported(format, real_data / "tools" / folder)
    fixy.compute_fixy(dataset, None, **LAYOUT)
    export_labels(dataset, tmp_path, format)
    assert dataset.count(BOXES) == imported(format, tmp_path).count(BOXES) == boxes


@pytest.mark.parametrize("kind", ["episodes", "episodes from scratch", "clouds"])
def test_superviselys_sdk_opens_a_mended_project(kind, tmp_path):
    source = episode(tmp_path / "a") if kind != "clouds" else cloud_project(tmp_path / "a", by_cvat=False)
    dataset = imported("supervisely", source)
    edit_at_random(dataset, np.random.default_rng(0))
    sample = dataset.first()
    added = fo.Detection(label="bus", index=70, location=[7, 7, 0], dimensions=[9, 2, 3], lit=True, seats=40)
    sample.ground_truth.detections.append(added)
    sample.save()
    from_scratch = kind.endswith("scratch")
    out = tmp_path / "b" if from_scratch else source
    export_labels(dataset, out, "supervisely", overwrite=True, from_scratch=from_scratch)
    figures = run_with(SUPERVISELY, OPEN_PROJECT, out, kind.split()[0])
    assert [7, 9, "bus", ["lit", "seats"]] in figures
