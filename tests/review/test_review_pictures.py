"""The camera's crops and the stacked points, and findings that are not one box on one object."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from reviewed import audit, first

from fiftyone_fixy.app.review import packing
from fiftyone_fixy.demo.dataset import make_demo
from fiftyone_fixy.geometry import SE3, PinholeCamera
from fiftyone_fixy.review import load_review
from fiftyone_fixy.review.crops import best_camera, crop, share_hidden
from fiftyone_fixy.scene import BoxRef, CameraStream, Proposal
from fiftyone_fixy.sensors import read_cloud
from points import count_points

LENS = np.array([[300.0, 0, 320], [0, 300, 180], [0, 0, 1]])
CAR = np.array([12.0, 0, 0, 4, 2, 1.5, 0])


def stream(name, path, bearing=0.0):
    cos, sin = np.cos(bearing), np.sin(bearing)
    camera = PinholeCamera(LENS, (640, 360), SE3.from_rotation([[sin, -cos, 0], [0, 0, -1], [cos, sin, 0]]))
    return CameraStream(name, [camera], [str(path)])


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """Black, with a white spot where CAR's centre falls, and stored at half the calibrated size."""
    image = Image.new("RGB", (320, 180))
    image.paste("white", (158, 88, 162, 92))
    image.save(path := tmp_path_factory.mktemp("photos") / "front.png")
    return path


@pytest.fixture(scope="module")
def filmed(database, tmp_path_factory):
    options = {"drives": 1, "frames": 15, "error_rate": 0.4, "sensors": True, "progress": False}
    dataset = make_demo("filmed-for-review", media_dir=tmp_path_factory.mktemp("media"), **options)
    audit(dataset)
    yield load_review(dataset)
    dataset.delete()


def test_the_camera_that_sees_most_is_chosen_and_kept(photo):
    cameras = [stream(str(degrees), photo, np.radians(degrees)) for degrees in (180, 45, 20, 0)]
    assert best_camera(cameras[:3], 0, CAR).name == "20"
    assert best_camera(cameras, 0, CAR, preferred="0").name == "0"
    assert best_camera(cameras, 0, CAR, preferred="45").name != "45"
    assert best_camera(cameras[:1], 0, CAR) is None


def test_the_boxes_lie_on_the_object_in_the_crop(photo):
    cropped = crop(stream("front", photo), 0, CAR[None], CAR[None], (200, 150))
    spot = np.argwhere(np.array(cropped.image)[..., 0] > 128).mean(axis=0)[::-1] + 0.5
    assert cropped.edges.reshape(-1, 2).mean(axis=0) == pytest.approx(spot, abs=1)
    assert crop(stream("front", photo.with_name("gone.png")), 0, CAR[None], CAR[None], (200, 150)) is None


def test_only_what_stands_between_the_lens_and_a_box_hides_it(photo):
    (camera,) = stream("front", photo).calibration

    def hidden(*places):
        return share_hidden(camera, CAR, np.array([[x, y, *CAR[2:]] for x, y in places]).reshape(-1, 7))

    assert hidden((6, 0)) == 1
    assert 0.3 < hidden((6, 1)) < 0.7
    assert hidden() == hidden((20, 0), (6, 4), (-6, 0), (0, 0)) == 0


@given(st.floats(-8, 8), st.floats(-8, 8), st.floats(0.3, 18), st.floats(-3.2, 3.2))
def test_a_box_behind_the_camera_or_off_the_image_is_cut(photo, x, y, length, yaw):
    box, front = np.array([[x, y, 0, length, 2, 1.5, yaw]]), stream("front", photo)
    if best_camera([front], 0, box[0]):
        cropped = crop(front, 0, box, box, (80, 60))
        assert min(cropped.image.size) > 0 and max(np.divide(cropped.image.size, (80, 60))) == 1
        json.dumps(packing._crop(cropped, [{}]), allow_nan=False)
        low, high = np.nanmin(cropped.edges, axis=(0, 1, 2)), np.nanmax(cropped.edges, axis=(0, 1, 2))
        assert (low < cropped.image.size).all() and (high > 0).all()


@pytest.mark.slow
def test_the_strip_and_the_stacked_points_show_the_whole_track(filmed):
    pictures = map(filmed.picture, filmed.queue(None, kinds="missing_track"))
    picture = max(pictures, key=lambda picture: len(picture.strip()))
    frames = [frame for frame, *_ in picture.strip()]
    assert len(frames) == 8 and frames == sorted(set(frames))
    stack, one = picture.stack(), picture.points(picture.key_frame)
    in_one = count_points(np.r_[0, 0, 0, picture.frames[picture.key_frame]["focus"][3:]], one, 0.2)
    assert count_points(np.r_[0, 0, 0, stack["size"], 0], stack["points"], 0.2) > 3 * min(in_one, 500) > 0
    titles = [axes.get_title() for axes in filmed.plot(picture.finding).axes]
    assert any(title.startswith(("front", "back")) for title in titles)
    assert f"{stack['frames']} frames, from above (m)" in titles


def test_a_gap_is_shown_by_its_own_points(filmed):
    finding = max(
        (e.finding for e in filmed.queue(None, kinds="missing_track")), key=lambda f: len(f.proposals)
    )
    at_key = next(fix for fix in finding.proposals if fix.sample_id == finding.sample_id)
    other = next(fix for fix in finding.proposals if fix is not at_key)
    picture = filmed.picture(replace(finding, proposals=(at_key, other)))
    assert picture.stack()["frames"] == 2
    cloud = read_cloud(filmed.dataset[finding.sample_id].filepath).points
    counted = int(
        re.fullmatch(r"Points: ([\d,]+) in the fix", picture.point_counts(picture.key_frame))[1].replace(
            ",", ""
        )
    )
    assert counted == pytest.approx(count_points(np.array(at_key.shape), cloud, 0), rel=0.05)


def test_the_views_are_centred_on_a_box_that_is_drawn(filmed):
    finding = first(filmed, "missing_track").finding
    picture = filmed.picture(replace(finding, location=tuple(np.add(finding.location, 1))))
    shown = picture.frames[picture.key_frame]
    assert shown["focus"][:3] in [box["shape"][:3] for box in shown["boxes"] + shown["proposals"]]


def test_a_duplicate_shows_its_twin(review):
    picture = review.picture(first(review, "duplicate_label"))
    labels = [box for box in picture.frames[picture.key_frame]["boxes"] if box["own"] and box["source"] == 0]
    assert len(labels) == 2


def test_a_finding_on_a_whole_drive_follows_one_object(filmed):
    finding = next(
        e.finding
        for e in filmed.queue(None)
        if e.finding.boxes[:1] and e.finding.boxes[0].field == "ground_truth"
    )
    labels = [
        (BoxRef(s.id, "ground_truth", d.id), d) for s in filmed.dataset for d in s.ground_truth.detections
    ]
    lifted = tuple(
        Proposal(
            "change", box.sample_id, d.label, np.add(d.location, (0, 0, 1)), d.dimensions, d.rotation[2], box
        )
        for box, d in labels
    )
    boxes = (finding.boxes[0], *(box for box, _ in labels))
    picture = filmed.picture(replace(finding, kind="bad_scene", boxes=boxes, proposals=lifted))
    shown = picture.frames[picture.key_frame]
    fixes = [fix["name"] for fix in shown["proposals"] if fix["own"]]
    assert set(fixes) == {"fix: redraw"} and len(fixes) <= 2 < len(shown["proposals"])
    assert sum(box["own"] for box in shown["boxes"]) <= 3
    json.dumps([packing.picture(picture, None), packing.whole_track(picture)], allow_nan=False)
