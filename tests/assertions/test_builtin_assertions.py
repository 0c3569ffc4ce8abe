import numpy as np
import pytest
from streams import boxes, car, check, edits, fired, from_pattern, patch

from fiftyone_fixy.assertions import Camera, Drop, Outputs, appear, flicker, multibox, sensor_agreement
from fiftyone_fixy.geometry import SE3, PinholeCamera


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    ("make", "pattern", "expected"),
    [
        (flicker, "#.#", ".!."),
        (flicker, "####..####", "....!!...."),
        (flicker, "###.....###", "...!!!!!..."),
        (flicker, "###......###", "............"),
        (flicker, "..####..", "........"),
        (appear, ".#.", ".!."),
        (appear, "..#####..", "..!!!!!.."),
        (appear, "..######..", ".........."),
        (appear, "#....", "....."),
        (appear, "....#", "....."),
        (appear, "########..#...", ".............."),
    ],
)
def test_patterns_of_presence(make, pattern, expected, flat):
    assert fired(check([make()], from_pattern(pattern, flat))) == expected


@pytest.mark.parametrize(("fps", "longest"), [(2, 1), (10, 5), (30, 16)])
def test_thresholds_are_in_seconds(fps, longest):
    for length, hits in ((longest, longest), (longest + 1, 0)):
        gap = from_pattern("###" + "." * length + "###", fps=fps)
        blip = from_pattern("..." + "#" * length + "...", fps=fps)
        assert fired(check([flicker()], gap, fps)).count("!") == hits
        assert fired(check([appear()], blip, fps)).count("!") == hits


def test_tracks_outlive_a_longer_gap_when_asked():
    outputs = from_pattern("#" * 10 + "." * 18 + "#" * 10)
    assert fired(check([flicker(max_gap_s=2)], outputs, pose=[np.eye(4)] * 38)).count("!") == 18


def test_a_gap_is_filled_where_the_object_stood_though_the_ego_swerved():
    poses = np.tile(np.eye(4), (5, 1, 1))
    poses[:, 0, 3], poses[2, 1, 3] = np.arange(5), 0.8
    outputs = [boxes(*[car(20 - n)] * (n != 2), confidence=[0.9 - n / 10] * (n != 2)) for n in range(5)]
    (added,) = edits(check([flicker()], outputs, pose=poses)[2])
    assert added.box == pytest.approx(car(18, -0.8))
    assert added.confidence == pytest.approx(0.6)


def test_a_filled_box_ignores_a_flipped_heading():
    flipped = [*car(10)[:6], np.pi - 0.02]
    (added,) = edits(check([flicker()], [boxes(car(10)), boxes(), boxes(flipped)])[1])
    assert added.box[6] == pytest.approx(-0.01)


def test_a_sporadic_object_is_flagged_but_not_filled():
    report = check([flicker()], from_pattern("......#.#......"))[7]
    assert report.severity["flicker"] == pytest.approx(2 / 12)
    assert edits(report) == []


def test_a_change_of_class_is_neither_a_gap_nor_a_blip():
    outputs = [Outputs([label], [car(10)]) for label in ["car"] * 4 + ["truck"] + ["car"] * 4]
    assert "!" not in fired(check([flicker(), appear()], outputs))


def test_an_object_that_clips_the_edge_of_the_image_is_no_blip():
    outputs = [boxes(width=4), boxes(patch(0.03)), boxes(patch(0.0)), boxes(width=4)]
    assert fired(check([appear()], outputs)) == "...."


def test_ignored_boxes_are_present_but_never_reported():
    outputs = [boxes(car(10)), boxes(car(10), car(30), ignored=[True, True]), boxes(car(10))]
    assert fired(check([flicker(), appear()], outputs)) == "..."


@pytest.mark.parametrize("place", [car, lambda x: patch(x / 40)])
def test_multibox_needs_three_boxes_that_all_overlap(place):
    pile = boxes(place(10), place(10.2), place(10.4), place(25), confidence=[0.5, 0.9, 0.4, 1])
    pair, chain = boxes(place(10), place(10.2), place(25)), boxes(place(10), place(12), place(14))
    reports = check([multibox()], [pile, pair, chain])
    assert fired(reports) == "!.."
    assert reports[0].hits[0].rows == [1, 0, 2]
    assert edits(reports[0]) == [Drop(0), Drop(2)]


def test_multibox_drops_a_duplicate_of_a_lesser_box_too():
    pile = boxes(car(10), car(11.8), car(12), confidence=[0.9, 0.4, 0.5])
    assert edits(check([multibox()], [pile])[0]) == [Drop(1)]


def test_cars_parked_one_behind_another_are_no_pile_in_an_image():
    beside = boxes(patch(0.2), patch(0.22), patch(0.24))
    behind = boxes(patch(0.2), patch(0.2, 0.37), patch(0.2, 0.34))
    assert fired(check([multibox()], [beside, behind])) == "!."


def test_boxes_on_three_decks_do_not_overlap():
    decks = np.array([car(10)] * 3)
    decks[:, 2] = 0, 3, 6
    assert fired(check([multibox()], [boxes(*decks)])) == "."


def test_sensor_agreement_flags_only_what_the_camera_could_have_seen():
    seen, unseen, behind, aside = car(20), car(20, 10), car(-20), car(10, 40)
    ahead = SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
    lens = PinholeCamera(np.array([[50.0, 0, 50], [0, 50, 50], [0, 0, 1]]), (100, 100), ahead)
    camera = Camera(boxes([0.475, 0.505, 0.05, 0.04]), lens)
    lidar = boxes(seen, unseen, behind, aside)
    with_camera, without = check([sensor_agreement()], [lidar, lidar], camera=[camera, None])
    assert [hit.rows for hit in with_camera.hits] == [[1]]
    assert without.hits == []
    assert fired(check([sensor_agreement(classes=["person"])], [lidar], camera=[camera])) == "."


def test_between_sparse_images_a_box_that_leaps_is_not_trusted_to_the_tracker():
    leaps = [boxes(patch(x)) for x in (0.1, 0.8, 0.1)]
    assert fired(check([appear()], leaps, fps=10)) == ".!."
    assert fired(check([appear()], leaps, fps=2)) == "..."
    for end, expected in ((0.21, ".!."), (0.32, "...")):
        outputs = [boxes(patch(0.2)), boxes(width=4), boxes(patch(end))]
        assert fired(check([flicker()], outputs, fps=2)) == expected
