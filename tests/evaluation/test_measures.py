from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.evaluation import PlantedError
from fiftyone_fixy.evaluation.damage import Repair
from fiftyone_fixy.evaluation.measures import Suspect, Trial, measure
from fiftyone_fixy.scene import BoxRef, Proposal


def error(x, kind="missing_track", label="car"):
    shape = np.array([[x, 0, 0, 4, 2, 1.5, 0]])
    return PlantedError(kind, "scene", label, "", (0, 0), np.array(["frame"], object), shape)


def suspect(x, priority, kind="missing_track", label="car"):
    return Suspect(kind, label, priority, "frame", (x, 0, 0))


def test_figures_worked_by_hand():
    # Right, a repeat of the first, right under another kind, wrong. The error at 90 is never found.
    queue = [suspect(0, 0.9), suspect(1, 0.8), suspect(30, 0.6), suspect(60, 0.5)]
    busy = Trial(queue, [error(0), error(30, "bad_box"), error(90, label="bus")])
    clean, silent = Trial([suspect(0, 0.7)], []), Trial([], [error(0)])
    measures = measure([[busy, clean, silent]])
    assert measures.precision_at == {1: (1 + 0) / 2, 5: (2 / 4 + 0) / 2, 10: (2 / 4 + 0) / 2}
    assert measures.recall == 2 / 4 and measures.recall_by_class == {"bus": 0, "car": 2 / 3}
    assert measures.average_precision == {"all": (1 + 2 / 4) / 4, "missing_track": 1 / 3, "bad_box": 0}


def test_recall_counts_ten_findings_of_each_class():
    queue = [suspect(500, 0.9)] * 10 + [suspect(0, 0.2), suspect(30, 0.1, label="bus")]
    measures = measure([[Trial(queue, [error(0), error(30, label="bus")])]])
    assert measures.recall_by_class == {"bus": 1, "car": 0}


@given(st.lists(st.booleans(), min_size=1, max_size=30).filter(any))
def test_average_precision_agrees_with_scikit_learn(hits):
    queue = [suspect(10 * place, -place) for place in range(len(hits))]
    errors = [error(10 * place) for place in np.flatnonzero(hits)]
    expected = average_precision_score(hits, [entry.priority for entry in queue])
    assert measure([[Trial(queue, errors)]]).average_precision["all"] == pytest.approx(expected)


def test_damage_undone_worked_by_hand():
    clean = simulate_drive(frames=1, lidar=False, detectors=[])
    boxes, (sample,) = clean.boxes, clean.frames.sample_id
    shape = boxes.shape.copy()
    shape[1, 5] *= 2  # twice as high: half of the fit is lost
    spoiled = replace(clean, boxes=replace(boxes, shape=shape).take(np.arange(1, len(boxes))))

    def fix(row, action):
        target = BoxRef(sample, "ground_truth", boxes.label_id[row]) if action == "change" else None
        box, label = boxes.shape[row], clean.classes[boxes.class_code[row]]
        proposal = Proposal(action, sample, label, tuple(box[:3]), tuple(box[3:6]), box[6], target)
        return Suspect("bad_box", label, 1.0, sample, box[:3], [proposal])

    errors = [
        PlantedError("bad_box", "", "car", "", (0, 0), np.array([sample]), boxes.shape[[n]]) for n in (0, 1)
    ]
    # A false alarm is dismissed, a box is mended, one is added, and then added once too often.
    queue = [fix(0, "add")._replace(location=(999, 0, 0)), fix(1, "change"), fix(0, "add"), fix(0, "add")]
    trial = Trial(queue, errors).audited(Repair(clean, spoiled, lambda label, _: np.ones(len(label), bool)))
    assert measure([[trial]]).damage_undone == pytest.approx([0, 0, 1 / 3, 1, 1 / 3])
