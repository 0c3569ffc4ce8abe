"""The order of the queue."""

from dataclasses import replace

import numpy as np
import pytest
from street import PERSON, Street, findings, spoil

from fiftyone_fixy.engine import Settings, fit


def queue(scene, **settings):
    return sorted(findings(scene, **settings), key=lambda finding: -finding.priority)


def test_a_near_missed_pedestrian_comes_before_a_surer_lapse_far_away():
    street = Street().park()
    for x in (10, 14, 18):
        street.add(x, 9, size=PERSON, label="person")
    street.add(6, 1, size=PERSON, label="person", labelled=(), confidence=0.75)
    street.add(45, 0, labelled=set(range(20)) - {9})
    missed, lapse = queue(street)
    assert (missed.label, lapse.frames) == ("person", (9, 9))
    assert missed.score < lapse.score
    assert 0 < lapse.priority < missed.priority < missed.score


@pytest.mark.parametrize(
    ("greater", "lesser"),
    [
        ({"frames": range(4, 14)}, {"frames": range(4, 7)}),
        ({"by": 1.6}, {"by": 0.7}),
        ({"x": 12}, {"x": 45}),
    ],
)
def test_longer_wronger_and_nearer_all_weigh_more(greater, lesser):
    def harm(x=20, by=1.0, frames=range(4, 10)):
        moved = spoil(frames, by=np.array([0, by, 0, 0, 0, 0, 0]))
        (finding,) = findings(Street(30).park().add(x, 0, edit=moved), 0.3)
        return finding.priority / finding.score

    assert harm(**greater) > 1.1 * harm(**lesser)


def test_harm_is_counted_in_seconds_at_any_frame_rate():
    def harm(fps):
        street = (
            Street(5 * fps, fps).park().add(20, 0, labelled=set(range(5 * fps)) - set(range(fps, 2 * fps)))
        )
        (finding,) = findings(street, 0.3)
        return finding.priority / finding.score

    assert harm(2) == pytest.approx(harm(10), rel=0.02)


def test_a_long_faint_ghost_does_not_lead_a_sure_brief_gap():
    street = Street(100).park().add(20, 0, labelled=set(range(100)) - {50, 51})
    street.add(10, 0, labelled=(), detected=range(0, 100, 3), confidence=0.2, size=(3, 1.3, 1.1))
    first, ghost = queue(street, least=0, min_score=0)
    assert (first.kind, ghost.kind) == ("missing_label", "missing_track")


def test_a_ruined_drive_leads_whatever_else_is_wrong():
    scene = Street(60, ego_mps=5).park(12, speed=4).add(8, 0, speed=5, labelled=()).scene()
    shape = scene.boxes.shape + np.outer(scene.human, [0, 0, 0, 0, 0, 0, np.pi])
    assert queue(replace(scene, boxes=replace(scene.boxes, shape=shape)))[0].kind == "bad_scene"


def test_a_bad_box_on_the_ego_comes_after_one_on_another_car():
    streets = [Street(30, ego_mps=5).park().add(0, 0, speed=5, detected=()) for _ in range(3)]
    lifted = spoil(range(8, 20), by=np.array([0, 0, 1.2, 0, 0, 0, 0]))
    streets.append(Street(30, ego_mps=5).park().add(0, 0, speed=5, detected=(), edit=lifted))
    scenes = [
        street.scene(str(n)) for n, street in enumerate([*streets[:3], streets[3].add(50, 0, edit=lifted)])
    ]
    found = sorted(fit(scenes, Settings()).score(scenes[3]).findings, key=lambda finding: -finding.priority)
    assert [(finding.kind, finding.location[0] > 5) for finding in found] == [
        ("bad_box", True),
        ("bad_box", False),
    ]
