from reviewed import finding

from fiftyone_fixy.review.matching import match_finding
from fiftyone_fixy.scene import BoxRef, Proposal


def track(name, frames, key, y=0.0, size=(4.4, 1.8, 1.5), **changes):
    """An object that moves 2 m a frame."""
    proposals = tuple(Proposal("add", str(f), "car", (2.0 * f, y, 0.0), size, 0.0) for f in frames)
    return finding(
        name,
        sample_id=str(key),
        location=(2.0 * key, y, 0.0),
        dimensions=size,
        span_s=(frames[0] / 10, frames[-1] / 10),
        proposals=proposals,
        **changes,
    )


def matched(judged, *candidates):
    return [f.id for f in match_finding(judged, (), candidates)]


def test_a_moving_object_is_recognised_under_another_key_frame():
    assert matched(track("old", range(20), 3), track("new", range(8, 40), 35, y=0.3)) == ["new"]


def test_another_kind_scene_time_or_lane_is_another_finding():
    others = [
        track("kind", range(20), 3, kind="missing_label"),
        track("scene", range(20), 4, scene="another"),
        track("time", range(25, 40), 30),
        track("lane", range(20), 3, y=3.0),
    ]
    assert matched(track("old", range(20), 3), *others) == []


def test_of_two_pedestrians_side_by_side_only_the_same_one_matches():
    def walker(name, y):
        return track(name, range(10), 3, y, size=(0.7, 0.6, 1.7))

    assert matched(walker("old", 0), walker("friend", 0.35), walker("same", 0.1)) == ["same"]
    assert matched(walker("old", 0), walker("friend", 0.6)) == []


def test_both_pieces_of_a_split_track_match():
    pieces = track("early", range(8), 2), track("late", range(12, 20), 15)
    assert matched(track("old", range(20), 3), *pieces) == ["early", "late"]


def test_a_label_is_recognised_by_its_id_where_there_are_no_proposals():
    boxes = (BoxRef("5", "labels", "a"), BoxRef("6", "labels", "b"))
    moved = finding("new", boxes=boxes[1:], sample_id="6", location=(13.0, 0.0, 0.0))
    assert matched(finding("old", boxes=boxes), moved) == ["new"]


def test_boxes_in_images_match_within_a_share_of_the_image():
    def flat(name, x):
        return finding(name, location=(x, 0.5, 0.0), dimensions=(0.1, 0.1, 0.0))

    assert matched(flat("old", 0.5), flat("far", 0.7)) == []
    assert matched(flat("old", 0.5), flat("near", 0.52)) == ["near"]
