import numpy as np
import pytest
from streams import car

from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.geometry import transform_boxes
from fiftyone_fixy.tracking.forward import ForwardTracker, pairs_within


def follow(tracker, frames, step_s):
    return [
        tracker.step(np.array(boxes, float), np.zeros(len(boxes), int), n * step_s).tolist()
        for n, boxes in enumerate(frames)
    ]


def test_a_fast_motorcycle_at_2_hz_is_one_track():
    frames = [[[7.5 * n, 0, 0, 2, 0.8, 1.5, 0]] for n in range(6)]
    assert follow(ForwardTracker(1.5), frames, 0.5) == [[0]] * 6


def test_objects_that_cross_in_an_image_keep_their_tracks():
    frames = [[[0.2 + 0.02 * n, 0.4, 0.1, 0.2], [0.61 - 0.02 * n, 0.4, 0.1, 0.2]] for n in range(20)]
    assert follow(ForwardTracker(1.5, in_image=True), frames, 0.1) == [[0, 1]] * 20


def test_tracks_end_after_their_lifetime_in_seconds():
    tracker = ForwardTracker(1.0)
    for time_s, track in ((0, 0), (0.9, 0), (2.0, 1)):
        assert tracker.step(np.array([car(10)]), np.zeros(1, int), time_s).tolist() == [track]
    assert len(tracker) == 1


@pytest.mark.parametrize(
    ("fps", "poses", "least"), [(10, True, 0.99), (2, True, 0.95), (10, False, 0.98), (2, False, 0.8)]
)
def test_it_recovers_the_identities_of_a_simulated_drive(fps, poses, least):
    scene = simulate_drive(seed=1, frames=40, fps=fps, detectors=(), lidar=False)
    tracker, last, kept = ForwardTracker(1.5, fixed_to_ground=poses), {}, []
    for frame, time_s in enumerate(scene.frames.time_s):
        boxes = scene.boxes.take(scene.boxes.frame == frame)
        shape = transform_boxes(boxes.shape, scene.frames.world_from_frame[frame]) if poses else boxes.shape
        now = dict(zip(boxes.identity, tracker.step(shape, boxes.class_code, time_s), strict=True))
        kept += [last[identity] == track for identity, track in now.items() if identity in last]
        last = now
    assert np.mean(kept) >= least


def test_crowds_give_the_same_pairs_as_comparing_all():
    random = np.random.default_rng(0)
    centres, points = random.uniform(0, 50, (2, 200, 2)) @ [1, 1j]
    radius = random.uniform(0, 5, 200)
    expected = np.argwhere(np.abs(points - centres[:, None]) <= radius[:, None])
    assert sorted(zip(*pairs_within(centres, radius, points), strict=True)) == list(map(tuple, expected))
