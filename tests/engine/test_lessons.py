"""What verdicts teach the model, and what else holds a score back."""

from dataclasses import replace

import pytest
from street import PERSON, Street, audit

from fiftyone_fixy.engine import Settings, load_model, score_scene
from fiftyone_fixy.engine.lessons import Lessons


@pytest.fixture(scope="module")
def audited():
    """Ten statues that the detector takes for people, and one car that was really missed."""
    street = Street(ego_mps=5).park(20).add(30, 0, labelled=())
    for number in range(10):
        street.add(14 + 8 * number, 9, size=PERSON, label="person")
        street.add(10 + 8 * number, 3, size=PERSON, label="person", labelled=())
    scene = street.scene()
    result, model = audit(scene)
    statues = [
        finding for finding in result.findings if (finding.kind, finding.label) == ("missing_track", "person")
    ]
    return scene, result, model, statues


def scores(result):
    return {finding.id: finding.score for finding in result.findings}


def test_after_a_few_dismissals_their_like_sink_in_the_next_delivery(audited, tmp_path):
    scene, _, model, statues = audited
    model.taught("first", [(statue, False) for statue in statues[:5]]).save(tmp_path / "taught.json")
    taught = load_model(tmp_path / "taught.json")
    after = score_scene(replace(scene, name="next"), taught, Settings())

    car, *others = (finding for finding in after.findings if finding.kind == "missing_track")
    assert max(statue.score for statue in statues) > 0.8 > 0.6 > max(statue.score for statue in others)
    assert car.label == "car" and car.score > 0.85 and len(others) == len(statues)
    on = after.box_finding >= 0
    assert after.box_score[on] == pytest.approx([after.findings[n].score for n in after.box_finding[on]])
    assert any("person" in note and "5 dismissed" in note for note in taught.notes)


def test_a_verdict_counts_once_and_can_be_withdrawn(audited):
    scene, before, model, statues = audited
    verdicts = [(statue, False) for statue in statues[:3]]
    taught = model.taught("first", verdicts)
    once = score_scene(scene, taught, Settings())
    for lessons in (taught.lessons.taught("first", verdicts), taught.lessons.taught("a clone", verdicts)):
        assert scores(lessons.applied(once)) == pytest.approx(scores(once))
    withdrawn = taught.lessons.taught("first", [])
    assert {f.id: withdrawn.rescored(f).score for f in once.findings} == pytest.approx(scores(before))


def test_confirmations_raise_their_like_and_other_kinds_stay(audited):
    *_, statues = audited
    doubtful = [replace(statue, score=0.4) for statue in statues]
    lessons = Lessons().taught("first", [(statue, True) for statue in doubtful[:4]])
    assert lessons.rescored(doubtful[-1]).score > 0.6
    assert lessons.rescored(replace(doubtful[-1], kind="bad_box")).score == 0.4


def test_a_score_falls_with_one_witness_few_examples_or_other_data():
    def missed(street, model=None):
        scene = street.add(30, 0, labelled=()).scene()
        return (score_scene(scene, model, Settings()) if model else audit(scene)[0]).findings[0].score

    usual, model = missed(Street().park(40)), audit(Street().park(40))[1]
    assert 0.9 < usual < missed(Street(detectors=("one", "other")).park(40)) - 0.01
    assert missed(Street().park(6)) < usual - 0.02
    assert missed(Street(fps=2).park(40), model) < missed(Street().park(40), model) - 0.03


def test_dismissing_a_brief_gap_does_not_excuse_a_long_one_on_that_object():
    def gap(frames):
        street = Street(30).park(16).add(20, 0, labelled=set(range(30)) - set(frames))
        result, model = audit(street)
        return result.findings[0], model

    (brief, model), (long, _) = gap([22]), gap(range(6, 23))
    assert model.taught("first", [(brief, False)]).lessons.rescored(long).score > 0.85
