"""Spot checks on a drive of 13 labelled tracks and one missed car, where five objects are faulty."""

from dataclasses import replace

import car_park
import fiftyone as fo
import numpy as np
import pytest
from car_park import SHIFTED, SPLIT, SPLIT_END, TWIN_COPY, confirm_all, edit, spoiled, tables
from playwright.sync_api import expect
from reviewed import SCRIPT, audit, users_data

import fiftyone_fixy as fixy
from app_driver import Panel
from fiftyone_fixy.acceptance.report import report_text
from fiftyone_fixy.acceptance.spot_check.decision import urn_of
from fiftyone_fixy.cli import main
from fiftyone_fixy.dataset.review import spot_checks
from fiftyone_fixy.dataset.review.fields import human_work
from fiftyone_fixy.review import create_workspace

FAULTY = {SHIFTED, SPLIT, SPLIT_END, TWIN_COPY, None}


def track_id(dataset, entry):
    box = entry.finding.boxes[0]
    labels = dataset[box.sample_id].ground_truth.detections
    return next((label.index for label in labels if label.id == box.label_id), None)


def by_track(check):
    return {track_id(check.review.dataset, entry): entry for entry in check.entries()}


def judge_all(check, faulty=FAULTY, go_on=False):
    while entry := check.next(go_on):
        check.judge(entry, track_id(check.review.dataset, entry) in faulty, note=SCRIPT)
    return check.decision()


def test_every_object_is_drawn_once_and_shows_nothing_of_the_audit(lot):
    check = fixy.start_spot_check(lot)
    assert (check.draw.labelled, check.draw.unlabelled, len(by_track(check))) == (13, 1, 14)
    for track, entry in by_track(check).items():
        finding = entry.finding
        assert (finding.score, finding.evidence, bool(finding.proposals)) == (0, (), track is None)
    assert len({entry.finding.reason for entry in check.entries()}) == 2
    assert lot[by_track(check)[SHIFTED].finding.sample_id].frame == 8
    assert "0.00" not in check.plot(check.next()).get_suptitle()
    assert "Accepting takes 14 more verdicts" in str(check.decision())


@pytest.mark.slow
@pytest.mark.parametrize(("threshold", "outcome", "status"), [(0.05, "reject", "3"), (0.5, "accept", "0")])
def test_it_decides_and_the_report_says_so(lot, threshold, outcome, status):
    before, check = users_data(lot), fixy.start_spot_check(lot, threshold)
    decision = judge_all(check)
    assert decision.outcome == outcome and decision.judged < 14 and decision.low <= 5 / 14 <= decision.high
    assert users_data(lot) == before and check.review.judged() == []
    with pytest.raises(SystemExit, match=status):
        main(["spot-check", lot.name])
    if outcome == "reject":
        text = report_text(check.review)[0]
        assert (
            decision.title in text and text.count('id="object-') == decision.faulty and "<script" not in text
        )
    else:
        whole = judge_all(check, go_on=True)
        assert whole.exact and whole.low == whole.share == whole.high == 5 / 14


@pytest.mark.slow
def test_it_resumes_and_another_never_hides_the_first(lot):
    first = fixy.start_spot_check(lot)
    title = judge_all(first).title
    spot_checks._read.cache_clear()
    for same in (fixy.start_spot_check(lot), fixy.load_spot_check(lot.clone(f"{lot.name}-copy"))):
        assert same.decision() == first.decision()
    with pytest.raises(fixy.FixyError, match="again=True"):
        fixy.start_spot_check(lot, 0.5)
    second = fixy.start_spot_check(lot, 0.5, again=True)
    assert list(by_track(second)) != list(by_track(first))
    assert judge_all(second).outcome == "accept" and title in str(fixy.load_spot_check(lot).decision())
    assert fixy.load_spot_check(lot, number=1).decision().title == title


def test_skips_and_undo_leave_a_trace_and_bring_no_other_object(lot):
    check = fixy.start_spot_check(lot)
    check.judge(entry := check.next(), True)
    assert check.undo().finding.id == check.next().finding.id == entry.finding.id
    check.skip(check.next())
    shown = []
    while other := check.next():
        shown.append(other.finding.id)
        check.skip(other) if other.finding.id == entry.finding.id else check.judge(other, False)
    assert shown.count(entry.finding.id) == 1 and shown[-1] == entry.finding.id
    decision = check.decision()
    assert (decision.outcome, decision.open, decision.more) == ("undecided", 1, None)
    assert "settle those left open" in decision.title and "taken back: 1." in str(decision)
    check.judge(check.left_open()[0], False)
    assert check.decision().outcome == "accept"


def test_two_auditors_share_the_work_and_a_dispute_stays_open(lot):
    ann, bo = (fixy.start_spot_check(lot, auditor=name) for name in ("ann", "bo"))
    seen_by_ann, seen_by_bo = ann.next(), bo.next()
    ann.judge(seen_by_ann, True), bo.judge(seen_by_bo, False)
    assert (ann.decision().judged, ann.decision().open) == (0, 1)
    assert ann.next().finding.id != bo.next().finding.id
    bo.judge(bo.left_open()[0], True)
    assert (ann.decision().faulty, ann.decision().open) == (1, 0)


@pytest.mark.slow
def test_fixes_and_reruns_cannot_make_a_faulty_object_sound(lot):
    check = fixy.start_spot_check(lot)
    objects, before = by_track(check), check.decision()
    confirm_all(check.review), check.review.apply_proposals()
    with pytest.raises(fixy.FixyError, match="Run it again"):
        fixy.start_spot_check(lot, again=True)
    audit(lot)
    changed = {track for track, entry in objects.items() if check.has_changed(entry)}
    assert changed - {TWIN_COPY, 1} == FAULTY - {TWIN_COPY} and len(changed) == 5
    assert check.decision() == before
    with pytest.raises(fixy.FixyError, match="changed since the draw"):
        check.judge(objects[SHIFTED], False)
    check.review.revert_proposals()
    edit(lot, objects[0].finding.boxes[-1], label="van")
    assert [track for track, entry in objects.items() if check.has_changed(entry)] == [0]


def test_a_deleted_frame_leaves_its_objects_open(lot):
    check = fixy.start_spot_check(lot)
    lost = check.next()
    lot.delete_samples(lost.finding.sample_id)
    check.judge(check.next(), True)
    assert check.decision().open >= 1


@pytest.mark.slow
def test_a_redelivery_ends_it_and_keeps_it(lot, tmp_path):
    check = fixy.start_spot_check(lot)
    judge_all(check)
    fixy.load_redelivery(lot, spoiled(tables()[0], ()), "table", media_dir=tmp_path)
    assert check.decision().outcome == "reject" and check.decision().superseded and check.next(True) is None
    assert "No decision" in report_text(check.review)[0]
    with pytest.raises(fixy.FixyError, match="Start a new one"):
        check.judge(check.entries()[-1], False)
    decision = judge_all(fixy.start_spot_check(lot), faulty=())
    assert decision.outcome == "accept" and "Reject" not in str(decision)


def test_its_verdicts_are_peoples_work(lot):
    check = fixy.start_spot_check(lot)
    check.judge(check.next(), False)
    assert human_work(lot) == ["1 verdict"]
    with pytest.raises(fixy.FixyError, match="verdicts"):
        fixy.delete_results(lot)
    fixy.delete_results(lot, verdicts="keep")
    audit(lot)
    assert fixy.load_spot_check(lot).decision().judged == 1
    fixy.delete_results(lot, verdicts="delete")
    assert lot.list_runs() == human_work(lot) == []


def test_it_draws_only_what_the_run_was_asked_about(lot):
    view = lot.match(fo.ViewField("frame") < 4).filter_labels("ground_truth", fo.ViewField("index") < 3)
    audit(view.map_labels("ground_truth", {"car": "Car"}), key="part")
    check = fixy.start_spot_check(lot, key="part")
    assert set(by_track(check)) - {None} == {0, 1, 2}
    assert "only the view that was audited last, with 4 frames" in str(check.decision())
    assert not any(map(check.has_changed, check.entries()))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["no ids", "no detector", "single frames"])
def test_other_forms_of_data(lot, form):
    if form == "no ids":
        lot.clear_sample_field("ground_truth.detections.index")
    if form == "single frames":
        lot.set_values("scene", [f"scene-{n}" for n in range(len(lot))])
    audit(lot, None if form == "no detector" else "predictions", key="other")
    check = fixy.start_spot_check(lot, key="other")
    labels = [box for entry in check.entries() for box in entry.finding.boxes if box.field == "ground_truth"]
    assert len(labels) == len(set(labels)) == lot.count("ground_truth.detections")
    check.judge(check.next(), False)
    assert check.decision().judged == 1 and check.review.picture(check.next()).is_3d


def test_bad_input_is_refused_and_a_stopped_start_is_made_good(lot, monkeypatch):
    for arguments in ({"threshold": 5}, {"threshold": "5%"}, {"threshold": float("nan")}, {"seed": -1}):
        with pytest.raises(fixy.FixyError, match=next(iter(arguments))):
            fixy.start_spot_check(lot, **arguments)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(fo.Dataset, "save_run_results", lambda *_, **__: 1 / 0)
        fixy.start_spot_check(lot)
    with pytest.raises(fixy.FixyError, match="no spot check"):
        fixy.load_spot_check(lot)
    check = fixy.start_spot_check(lot)
    for entry, faulty in ((check.next(), "no"), (check.review.queue(1)[0], True), (None, True)):
        with pytest.raises(fixy.FixyError):
            check.judge(entry, faulty)
    monkeypatch.setattr(spot_checks, "SPOT_CHECK_VERSION", 2)
    spot_checks.save_draw(lot, "fixy", replace(check.draw, number=2))
    monkeypatch.undo()
    with pytest.raises(fixy.FixyError, match="Upgrade"):
        fixy.load_spot_check(lot)


def test_in_the_panel(app, grouped):
    app.open(grouped, workspace=create_workspace(grouped, thumbnails=False))
    panel = Panel(app, "keyboard")
    panel["tab-spot-check"].click()
    panel["threshold"].fill("1")
    panel["start"].click()
    expect(panel["decision"]).to_contain_text("Accepting takes")
    check = fixy.load_spot_check(grouped)
    ids = [entry.finding.id for entry in check.entries()]
    for action, position in (("dismiss", 0), ("dismiss", 1), ("undo", 2), ("skip", 1)):
        expect(panel["detail"]).to_have_attribute("data-id", ids[position])
        panel.do(action)
    expect(panel["detail"]).to_have_attribute("data-id", ids[2])
    assert [entry.verdict for entry in check.entries()[:3]] == ["dismissed", "skipped", "unreviewed"]
    expect(panel.root.locator(".score, .factors")).to_have_count(0)
    expect(panel["stack-above-caption"]).to_contain_text("frames")
    app.screenshot("spot-check-judging")
    panel["revisit"].click()
    expect(panel["detail"]).to_have_attribute("data-id", ids[1])
    panel.do("confirm")
    expect(panel["decision"]).to_contain_text("Reject: more than 1%")
    expect(panel["go_on"]).to_be_visible()
    assert app.faults == []


def test_skipped_objects_come_back_and_cost_no_further_draws(dataset_name, tmp_path):
    labels, found = (table.query("frame < 2") for table in tables(cars=300))
    audit(dataset := car_park.load(labels, found, dataset_name, tmp_path))
    check, skipped = fixy.start_spot_check(dataset, 0.2), 0
    cost = urn_of(check.draw).verdicts_to_accept(np.zeros(0), 0.2)
    while entry := check.next():
        if skipped < 3:
            check.skip(entry)
            skipped += 1
        else:
            check.judge(entry, False)
    assert (check.decision().outcome, check.decision().judged, check.decision().open) == ("accept", cost, 0)


def test_with_every_object_judged_the_rate_is_exact_however_unlucky_the_draw(lot):
    check = fixy.start_spot_check(lot, 0.3)
    labelled = [drawn.finding.id for drawn in check.draw.objects if not drawn.unlabelled]
    for entry in check.entries():
        check.judge(entry, entry.finding.id in labelled[:3])
    assert (check.decision().outcome, check.decision().share) == ("accept", 3 / 13)


def test_a_faulty_object_can_be_corrected_and_is_reported_once(lot):
    check = fixy.start_spot_check(lot)
    entry = by_track(check)[0]
    check.adjust(entry, entry.finding.sample_id, dimensions=(5.0, 1.8, 1.5))
    assert check.decision().faulty == 1 and report_text(check.review)[0].count("<article") == 1
    assert check.review.apply_proposals().boxes == car_park.FRAMES
    assert {box["dimensions"][0] for box in car_park.boxes(lot).values() if box["index"] == 0} == {5.0}
