from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from street import PERSON, Street, kinds, spoil

from fiftyone_fixy import Bundler, OverlapBundler, compute_iou
from fiftyone_fixy.loa import Observations, Transitions
from fiftyone_fixy.tracking import associate, calibrate


def tracked(street, bundler=None, counts=None):
    scene = street.scene() if isinstance(street, Street) else street
    return associate(scene, calibrate([scene]), bundler, counts)


def track_count(street, bundler=None):
    return len(set(tracked(street, bundler).track))


@pytest.mark.parametrize("poses", [True, False])
def test_a_fast_motorcycle_at_2_hz_is_one_track(poses):
    street = Street(frames=6, fps=2, poses=poses).add(5, 3, speed=15, size=(2, 0.8, 1.4), labelled=())
    assert track_count(street) == 1
    assert track_count(street, OverlapBundler()) == (6 if poses else 1)


def test_a_standing_person_has_no_speed_however_fast_the_ego():
    scene = tracked(Street(frames=6, fps=2, ego_mps=17).add(30, 4, size=PERSON, detected=()))
    steps = Transitions(Observations(scene, np.arange(5)), Observations(scene, np.arange(1, 6)))
    assert steps.speed_mps == pytest.approx(0, abs=1e-9)


def test_parked_cars_are_told_apart_at_2_hz_without_poses():
    street = Street(frames=8, fps=2, ego_mps=11, poses=False).park(14, labelled=())
    street.add(70, 2, speed=12, yaw=np.pi, labelled=())
    scene = tracked(street)
    assert sorted(Counter(scene.track).values()) == [8] * 15
    assert np.diff(scene.world_from_frame[:, 0, 3]) == pytest.approx(5.5, abs=0.2)


def test_an_occlusion_does_not_end_a_track():
    assert (
        track_count(Street(frames=40).add(10, 3, speed=5, labelled=(), detected=[*range(10), *range(28, 40)]))
        == 1
    )


def test_people_side_by_side_keep_their_tracks_while_each_is_missed_in_turn():
    street = Street(frames=40)
    street.add(10, 2.0, speed=1.3, size=PERSON, labelled=(), detected=set(range(40)) - {15, 16, 17})
    street.add(10, 2.9, speed=1.3, size=PERSON, labelled=(), detected=set(range(40)) - {12, 13, 14})
    scene = tracked(street)
    assert len(set(scene.track)) == len(set(zip(scene.track, scene.shape[:, 1] > 2.45, strict=True))) == 2


def test_labels_and_every_detector_share_bundles_and_tracks():
    scene = tracked(Street(frames=5, detectors=("first", "second", "third")).park(2))
    assert sorted(Counter(scene.bundle).values()) == [4] * 10
    assert sorted(Counter(scene.track).values()) == [20, 20]


def test_human_ids_are_trusted_over_motion():
    assert track_count(Street().add(10, 3, edit=spoil(range(10, 20), identity=99), detected=())) == 2


def test_labels_without_ids_are_linked():
    counts = Counter()
    scene = tracked(Street(ego_mps=8).park(4, identity=-1), counts=counts)
    assert len(set(scene.track)) == 4
    assert counts == {"labels without a track id, linked by motion": 80}


def test_one_number_may_serve_two_classes():
    street = Street().add(10, 3, identity=1).add(15, -4, size=PERSON, label="person", identity=1)
    assert track_count(street) == 2
    assert kinds(street) == []


def test_ids_that_only_count_the_boxes_of_a_frame_are_set_aside():
    scene = Street().add(10, 0, labelled=range(8), detected=range(8)).park(4).scene()
    place = np.cumsum(scene.human) - 1
    first_in_frame = place[scene.human][np.unique(scene.boxes.frame[scene.human], return_index=True)[1]]
    counted = np.where(scene.human, place - first_in_frame[scene.boxes.frame], -1)
    scene = replace(scene, boxes=replace(scene.boxes, identity=counted))
    assert track_count(scene) == 5
    assert kinds(scene, 0.3) == []


@pytest.mark.parametrize("singly", [False, True])
def test_the_papers_bundler_runs_as_printed(singly):
    class TrackBundler(Bundler):
        def is_associated(self, box1, box2):
            return compute_iou(box1, box2) > 0.5

    TrackBundler.one_at_a_time = singly
    street = Street(frames=4).add(10, 3).add(10, -5, speed=25, labelled=())
    assert track_count(street, TrackBundler()) == 1 + 4
    TrackBundler.links_frames = False
    assert track_count(street, TrackBundler()) == 2
