import random
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reviewed import CLASSES, SCENES, audit, finding

from fiftyone_fixy import FixyError, load_results
from fiftyone_fixy.engine.lessons import Lessons
from fiftyone_fixy.review import load_review
from fiftyone_fixy.review.learning import MIN_LOOKAHEAD, in_learned_order, standing_findings, taught_model


def ids(entries):
    return [entry.finding.id for entry in entries]


def test_pages_add_up_to_the_runs_findings_in_order(drives, review):
    findings = list(load_results(drives).findings)
    paged = [entry.finding for offset in range(0, len(findings) + 4, 4) for entry in review.queue(4, offset)]
    assert sorted(paged, key=lambda f: f.id) == sorted(findings, key=lambda f: f.id)
    assert [f.priority for f in paged] == [f.priority for f in findings]


def test_each_filter_takes_names_literally(review):
    everything = [entry.finding for entry in review.queue(None)]
    cases = [({"scenes": name}, lambda f, name=name: f.scene == name) for name in SCENES]
    cases += [({"labels": name}, lambda f, name=name: f.label == name) for name in CLASSES]
    cases += [({"kinds": ["bad_box", "id_switch"]}, lambda f: f.kind in ("bad_box", "id_switch"))]
    cases += [({"min_score": 0.9, "scenes": "=1+1"}, lambda f: f.score >= 0.9 and f.scene == "=1+1")]
    for filters, holds in cases:
        assert set(ids(review.queue(None, **filters))) == {f.id for f in everything if holds(f)}


def test_verdicts_filter_the_queue(review):
    a, b, c, *rest = review.queue(None)
    review.confirm(a), review.dismiss(b), review.skip(c)
    assert ids(review.queue(None, learn=False)) == ids(rest)
    assert set(ids(review.queue(None))) == set(ids(rest))
    assert set(ids(review.queue(verdicts=["confirmed", "skipped"]))) == set(ids([a, c]))
    assert [entry.verdict for entry in review.queue(4, verdicts=None)][:3] == [
        "confirmed",
        "dismissed",
        "skipped",
    ]
    with pytest.raises(FixyError, match="verdicts takes any of"):
        review.queue(verdicts="accepted")


def test_dismissing_lowers_the_rest_of_its_kind_but_not_the_stored_scores(review):
    dismissed, *others = review.queue(None, kinds="missing_track")
    review.dismiss(dismissed)
    after = review.queue(None, kinds="missing_track")
    assert len(after) == len(others) > 0
    assert all(entry.learned_score < entry.finding.score for entry in after)
    assert {entry.finding for entry in after} == {entry.finding for entry in others}


@pytest.mark.slow
def test_the_gate_the_next_audit_and_a_saved_model_score_as_the_queue_does(drives, review):
    dismissed, *_ = review.queue(None, kinds="missing_track")
    review.dismiss(dismissed)
    learned = {entry.finding.id: entry.learned_score for entry in review.queue(None)}
    other = review.queue(1, kinds="missing_track")[0]
    between = (other.learned_score + other.finding.score) / 2
    counted = {f.id for f in standing_findings(review.current_run(), between)}
    assert (
        counted == {id for id, score in learned.items() if score >= between}
        and other.finding.id not in counted
    )

    for _ in range(2):
        results = audit(drives)
        assert {f.id: f.score for f in results.findings if f.id in learned} == pytest.approx(learned)
        assert {e.finding.id: e.learned_score for e in review.queue(None)} == pytest.approx(learned)
    assert "1 verdict" in str(results.summary)
    assert len(taught_model(review.current_run()).lessons.examples) == 1

    review.undo()
    assert review.queue(1, kinds="missing_track")[0].learned_score >= other.finding.score - 1e-6


def one_by_one(findings):
    return ((f.priority, [f]) for f in sorted(findings, key=lambda f: -f.priority))


def test_a_recurring_false_alarm_sinks_below_findings_that_were_far_down():
    rng = random.Random(0)

    def anywhere():
        return rng.uniform(-40, 40), rng.uniform(-40, 40), 0.0

    poles = [
        finding(f"pole{n}", score=0.9, label="pedestrian", dimensions=(0.3, 0.3, 2.5), location=anywhere())
        for n in range(2 * MIN_LOOKAHEAD)
    ]
    cars = [finding(f"car{n}", score=0.6, location=anywhere()) for n in range(20)]
    lessons = Lessons().taught("", [(pole, False) for pole in poles[:5]] + [(cars[0], True)])
    top = islice(in_learned_order(one_by_one(poles[5:] + cars[1:]), lessons), 19)
    assert {f.label for f in top} == {"car"}


def test_scores_near_one_keep_their_order_when_verdicts_shift_them_alike():
    scores = [1 - n * 1e-5 for n in range(30)]
    lessons = Lessons().taught("", [(finding(), True), (finding(kind="bad_box"), False)])
    stream = [(1.0, [finding(str(score), score=score) for score in reversed(scores)])]
    assert [f.score for f in in_learned_order(stream, lessons)] == scores


def test_the_first_page_reads_no_further_than_it_must():
    stream = one_by_one([finding(str(n), score=0.5) for n in range(1000)])
    assert len(list(islice(in_learned_order(stream, None), 10))) == 10
    assert len(list(stream)) >= 989


@given(
    st.lists(st.lists(st.floats(0, 1), min_size=1, max_size=4), max_size=12),
    st.lists(st.booleans(), max_size=5),
)
def test_order_keeps_every_finding_and_sorts_by_learned_score(groups, outcomes):
    groups = sorted(groups, key=max, reverse=True)
    stream = [
        (max(scores), [finding(f"{n}.{m}", score=s, label=str(m)) for m, s in enumerate(scores)])
        for n, scores in enumerate(groups)
    ]
    lessons = Lessons().taught(
        "", [(finding(label=str(n % 2)), outcome) for n, outcome in enumerate(outcomes)]
    )
    ordered = list(in_learned_order(stream, lessons))
    assert sorted(f.id for f in ordered) == sorted(f.id for _, group in stream for f in group)
    scores = [lessons.rescored(f).score for f in ordered if f.score > 1e-6]
    assert scores == pytest.approx(sorted(scores, reverse=True))


def test_the_queue_can_be_ordered_by_score_instead_of_priority(drives):
    audit(drives, prioritize="near")
    review = load_review(drives)
    by_priority, by_score = (
        [e.finding for e in review.queue(None, order=by)] for by in ("priority", "score")
    )
    assert [f.score for f in by_score] == sorted((f.score for f in by_priority), reverse=True)
    assert by_score != by_priority
