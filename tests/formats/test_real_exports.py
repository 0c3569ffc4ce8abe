"""The public datasets, out again."""

import json

import jsonschema
import numpy as np
import pytest
from round_trips import (
    assert_same_boxes,
    edit_at_random,
    exported,
    files_in,
    held_boxes,
    imported,
    read_boxes,
)

import fiftyone_fixy as fixy


@pytest.mark.parametrize(
    ("format", "source", "options"),
    [
        ("kitti", "kitti-tracking/training", {"sequences": [0, 12], "lidar": False}),
        ("nuscenes", "nuscenes-mini", {}),
        ("nuscenes", "lyft-one-sample", {}),
        ("supervisely", "lyft-supervisely", {}),
        ("openlabel", "openlabel", {}),
    ],
)
def test_untouched_labels_go_back_as_they_came(real_data, format, source, options, tmp_path):
    written = files_in(exported(imported(format, real_data / source, **options), format, tmp_path))
    delivered = files_in(real_data / source)
    assert written and written == {name: delivered[name] for name in written}


def test_edited_and_converted_openlabel_follows_the_standards_schema(real_data, tmp_path):
    schema = json.loads((real_data / "openlabel/schema.json").read_text())
    rail, lyft = (
        imported("openlabel", real_data / "openlabel"),
        imported("nuscenes", real_data / "lyft-one-sample"),
    )
    edit_at_random(rail.limit(2), np.random.default_rng(0))
    for dataset in (rail, lyft):
        folder = exported(dataset, "openlabel", tmp_path / dataset.name)
        (file,) = folder.iterdir()
        jsonschema.validate(json.loads(file.read_text()), schema)
        assert_same_boxes(read_boxes("openlabel", folder), held_boxes(dataset))


def test_a_mended_episode_differs_only_by_its_fixes(real_data, tmp_path):
    source = real_data / "lyft-supervisely"
    dataset = imported("supervisely", source, camera=False, lidar=False)
    sample = dataset.skip(20).first()
    sample.ground_truth.detections[0].dimensions[0] *= 2
    sample.save()
    fixy.compute_fixy(dataset, None, scene_field="scene", time_field="timestamp", progress=False)
    assert fixy.formats.export_labels(dataset, tmp_path / "audited", "supervisely").changed == 1

    review = fixy.load_review(dataset)
    for entry in review.queue(5):
        review.confirm(entry)
    assert review.apply_proposals().done
    assert_same_boxes(
        read_boxes("supervisely", exported(dataset, "supervisely", tmp_path)), held_boxes(dataset)
    )
    review.revert_proposals()
    reverted = exported(dataset, "supervisely", tmp_path, overwrite=True)
    assert files_in(reverted) == files_in(tmp_path / "audited")
