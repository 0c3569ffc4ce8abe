"""Every form of the same drives reads as the same scenes."""

import numpy as np
import pytest
from drive_forms import FORMS, clean_samples, drives
from raw_samples import read

from fiftyone_fixy.geometry import YAW, wrap_angle


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_scenes(form, dataset_name):
    samples, options = FORMS[form](dataset_name, clean_samples())
    scenes = [stored.scene for stored in read(samples, **options)]

    assert [scene.name for scene in scenes] == [drive.name for drive in drives()]
    for scene, drive in zip(scenes, drives(), strict=True):
        frames, boxes = scene.frames, scene.boxes
        assert scene.sequential and not scene.in_world and frames.in_view.all() and boxes.in_view.all()
        assert list(frames.sample_id) == list(drive.frames.sample_id)
        np.testing.assert_allclose(np.diff(frames.time_s), 0.1, atol=1e-6)
        np.testing.assert_allclose(ego_motion(scene), ego_motion(drive), atol=1e-6)

        clean = drive.boxes.take(np.lexsort([drive.boxes.source, drive.boxes.frame]))
        np.testing.assert_allclose(boxes.shape[:, :YAW], clean.shape[:, :YAW], atol=1e-6)
        np.testing.assert_allclose(wrap_angle(boxes.shape[:, YAW] - clean.shape[:, YAW]), 0, atol=1e-6)
        np.testing.assert_array_equal(boxes.confidence, clean.confidence)
        assert [scene.classes[c] for c in boxes.class_code] == [drive.classes[c] for c in clean.class_code]
        same_track = {*zip(boxes.identity, clean.identity, strict=True)}
        assert len(same_track) == len(set(boxes.identity)) == len(set(clean.identity))


def ego_motion(scene):
    poses = scene.frames.world_from_frame
    return np.linalg.solve(poses[0], poses)
