import fiftyone.operators as foo
import pytest

import fiftyone_fixy as fixy
from fiftyone_fixy.review import tag_for_relabeling


@pytest.fixture
def findings(small_demo):
    fields = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}
    return list(fixy.compute_fixy(small_demo, progress=False, **fields).findings)


def tagged_boxes(dataset, tag):
    return {
        (sample.id, field, box.id)
        for sample in dataset
        for field in ("ground_truth", "predictions")
        for box in sample[field].detections
        if tag in box.tags
    }


@pytest.mark.slow
def test_each_condition_chooses_its_findings(small_demo, findings):
    kind, middle = findings[-1].kind, findings[len(findings) // 2].score
    cases = {
        "top": ({"top": 2}, findings[:2]),
        "surest": ({"top": 2, "order": "score"}, sorted(findings, key=lambda f: (-f.score, f.id))[:2]),
        "$score": ({"min_score": middle}, [f for f in findings if f.score >= middle]),
        "kind": ({"kinds": kind}, [f for f in findings if f.kind == kind]),
        "both": ({"kinds": [kind], "top": 1}, [f for f in findings if f.kind == kind][:1]),
    }
    for tag, (conditions, wanted) in cases.items():
        assert tag_for_relabeling(small_demo, tag=tag, **conditions) == wanted
        boxes = {tuple(box) for finding in wanted for box in finding.boxes}
        assert tagged_boxes(small_demo, tag) == boxes
        assert {sample.id for sample in small_demo if tag in sample.tags} >= {box[0] for box in boxes}


def test_tagging_twice_adds_one_tag_and_keeps_the_others(small_demo, findings):
    small_demo.tag_samples("batch-7")
    for _ in range(2):
        foo.get_operator("@fixy/fixy/tag_for_relabeling")(small_demo, top=1)
    assert small_demo[findings[0].sample_id].tags == ["batch-7", "relabel"]


def test_a_view_and_verdicts_narrow_the_choice(small_demo, findings):
    in_view = [finding for finding in findings if finding.scene == "drive-001"]
    fixy.load_review(small_demo).dismiss(in_view[0])
    assert tag_for_relabeling(small_demo.match({"scene": "drive-001"}), top=2) == in_view[1:3]
    assert small_demo.match_tags("relabel").distinct("scene") == ["drive-001"]


def test_bad_conditions_tag_nothing(small_demo, findings):
    cases = {
        "Say which": {},
        "whole number": {"top": -1},
        "between 0 and 1": {"min_score": 50},
        "no kind 'missing'": {"kinds": "missing"},
        "some text": {"top": 1, "tag": " "},
        "no Fixy run": {"top": 1, "key": "other"},
    }
    for cause, conditions in cases.items():
        with pytest.raises(fixy.FixyError, match=cause):
            tag_for_relabeling(small_demo, **conditions)
    assert small_demo.count_sample_tags() == {}
