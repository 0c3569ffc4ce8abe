"""Ids that cannot be taken as they stand."""

import numpy as np
import pytest
from street import PERSON, Street, audit, findings, spoil

from fiftyone_fixy.scene import NONE
from fiftyone_fixy.scene.counts import AuditCount
from fiftyone_fixy.tracking.identities import tracks_from_ids


def ids_after(scene, found):
    ids = dict(zip(scene.boxes.label_id, scene.boxes.identity, strict=True))
    changes = [(n, p) for n, finding in enumerate(found) for p in finding.proposals]
    assert {proposal.action for _, proposal in changes} == {"change"}
    ids |= {
        p.target.label_id: ids[p.identity_from.label_id] if p.identity_from else 900 + n for n, p in changes
    }
    return np.array([ids[name] for name in scene.boxes.label_id])[scene.human]


@pytest.mark.parametrize("frames", [[0], [9], [19], [7, 8, 9, 10]])
@pytest.mark.parametrize("first", [True, False])
def test_a_box_with_its_neighbours_id_gets_its_own_back(frames, first):
    def street(edit):
        street = Street(ego_mps=4, detectors=())
        for y, identity, own in [(-3, 51, edit), (-10, 50, spoil([]))][:: 1 if first else -1]:
            street.add(15, y, speed=3, identity=identity, edit=own)
        return street.park().scene()

    sound, spoiled = street(spoil([])), street(spoil(frames, identity=50))
    (finding,) = findings(spoiled, 0.5)
    assert finding.kind == "id_switch"
    assert (ids_after(spoiled, [finding]) == sound.boxes.identity).all()


def test_two_objects_under_one_id_throughout_are_parted():
    scene = Street().park().add(15, 0, identity=50).add(30, 0, identity=50).scene()
    ids = ids_after(scene, findings(scene, 0.5))
    assert len(set(zip(ids, scene.boxes.frame[scene.human], strict=True))) == len(ids) and len(set(ids)) == 10


def test_ids_that_are_numbered_per_class_are_no_mistake():
    assert findings(Street().park().add(15, 0, identity=1, label="person", size=PERSON), 0.5) == []


def test_ids_that_count_each_frames_boxes_stay_useless_when_one_box_is_deleted():
    rows = [
        (number, frame, 10.0 * car + 0.1 * frame)
        for frame in range(60)
        for number, car in enumerate(range(frame // 20, 9))
        if (frame, number) != (5, 2)
    ]
    identity, frame, x = map(np.array, zip(*rows, strict=True))
    track, reading = tracks_from_ids(identity, 0 * identity, frame, frame / 10, x + 0j)
    assert (track == NONE).all() and reading == AuditCount.USELESS_IDS


def test_labels_without_ids_are_counted():
    assert audit(Street().park().add(15, 0, identity=-1))[0].counts[AuditCount.WITHOUT_ID] == 20
