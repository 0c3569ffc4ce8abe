"""What the panel asks of the server, with no browser."""

import numpy as np
import pytest
from forms_driver import FIELDS, ask

import fiftyone_fixy as fixy
from fiftyone_fixy.demo.dataset import make_demo


def first_row(dataset, kind):
    row = ask(dataset, "page", verdict="unreviewed", kind=kind)["rows"][0]
    return row, ask(dataset, "pictures", findings=[row])["pictures"][0]


def fixes(picture):
    return np.array([fix["shape"] for frame in picture["frames"] for fix in frame["proposals"]])


@pytest.mark.slow
def test_a_box_lands_where_it_was_put_in_any_frame_and_the_track_follows(audited):
    row, before = first_row(audited, "missing_track")
    frame = max(
        (frame for frame in before["frames"] if frame["proposals"]), key=lambda frame: abs(frame["time_s"])
    )
    shape = np.add(frame["subject"], [0.2, -0.1, 0, 0.5, 0, 0, 0.05])
    touched = (shape != frame["subject"]).tolist()
    step = {"finding": row, "time_s": frame["time_s"]}
    after = ask(audited, "adjust", **step, shape=shape.tolist(), touched=touched)["picture"]
    assert after["adjusted"] and after["frames"][after["opening_frame"]]["time_s"] == frame["time_s"]
    assert after["frames"][after["opening_frame"]]["subject"] == pytest.approx(shape, abs=0.03)
    assert fixes(after)[:, 3] == pytest.approx(shape[3], abs=0.01)
    undone = ask(audited, "undo_adjustment", **step, everything=False)["picture"]
    assert not undone["adjusted"] and fixes(undone) == pytest.approx(fixes(before))


@pytest.mark.slow
def test_one_fix_is_applied_shown_as_labels_and_reverted_after_another_audit(audited):
    review, boxes = fixy.load_review(audited), audited.count("ground_truth.detections")
    one, other = review.queue(2, kinds="missing_track")
    review.confirm(one), review.confirm(other)
    for row in ask(audited, "page", verdict="confirmed")["rows"]:
        ask(audited, "change_labels", finding=row, revert=False)
    fixy.load_results(audited).rerun(progress=False)

    rows = {row["id"]: row for row in ask(audited, "page", verdict="applied")["rows"]}
    (picture,) = ask(audited, "pictures", findings=[rows[one.finding.id]])["pictures"]
    labelled = [frame for frame in picture["frames"] if any(box["source"] == 0 for box in frame["boxes"])]
    assert len(labelled) == len(one.finding.proposals) and not len(fixes(picture))
    ask(audited, "change_labels", finding=rows[one.finding.id], revert=True)
    assert audited.count("ground_truth.detections") == boxes + len(other.finding.proposals)
    assert [row["reason"] for row in ask(audited, "page", verdict="confirmed")["rows"]] == [
        one.finding.reason
    ]


@pytest.mark.slow
def test_a_spot_check_shows_all_of_a_long_track_and_corrects_it(dataset_name, tmp_path):
    dataset = make_demo(dataset_name, drives=1, frames=130, media_dir=tmp_path, progress=False)
    fixy.compute_fixy(dataset, progress=False, **FIELDS)
    check = fixy.start_spot_check(dataset, 0.3)
    labelled = (entry.finding for entry in check.entries() if entry.finding.kind == "labelled_object")
    longest = max(labelled, key=lambda finding: len(finding.boxes))
    row = ask(dataset, "spot_check", mode="decide", first=longest.id)["rows"][0]
    (picture,) = ask(dataset, "pictures", findings=[row])["pictures"]
    labels = [box for frame in picture["frames"] for box in frame["boxes"] if box["suspect"]]
    assert len(labels) == len(longest.boxes) > 100

    shape = np.add(picture["frames"][picture["key_frame"]]["subject"], [0, 0, 0, 0.6, 0, 0, 0])
    ask(dataset, "adjust", finding=row, time_s=0, shape=shape.tolist(), touched=[i == 3 for i in range(7)])
    assert check.entry(longest.id).verdict == "confirmed"
    assert fixy.load_review(dataset).apply_proposals().boxes == len(labels)
    mended = dataset.select_labels(ids=[box.label_id for box in longest.boxes], fields="ground_truth")
    lengths = [size[0] for frame in mended.values("ground_truth.detections.dimensions") for size in frame]
    assert lengths == pytest.approx([shape[3]] * len(labels), abs=0.01)
