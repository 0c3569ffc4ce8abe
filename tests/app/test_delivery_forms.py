"""Importing, mending, exporting and redelivering through their forms, each a second time too."""

import fiftyone as fo
import pandas as pd
import pytest
from forms_driver import Form, ask

import fiftyone_fixy as fixy


def test_labels_go_out_and_come_back_as_a_new_dataset(audited, tmp_path):
    table, name = str(tmp_path / "labels.csv"), f"{audited.name}-back"
    queue = audited.load_saved_view("fixy queue")
    Form("export_labels", queue, format="table", path=table).run()
    assert len(pd.read_csv(table)) == audited.count("ground_truth.detections")  # the queue is for looking
    again = Form("export_labels", audited)
    assert "“Replace files of the same names”" in again.refused().text
    again.answer(overwrite=True).run()

    answers = {"format": "table", "source": table, "name": name, "advanced": {"media_dir": str(tmp_path)}}
    assert not Form("import_labels", audited, format="table").ready
    assert Form("import_labels", audited, **answers).run()["dataset"] == name
    assert "exists" in Form("import_labels", audited, **answers).refused().text
    Form("import_labels", audited, **answers, overwrite=True).run()
    assert fo.load_dataset(name).count("ground_truth.detections") == audited.count("ground_truth.detections")
    assert (
        "nowhere.csv"
        in Form("import_labels", audited, **answers | {"source": "nowhere.csv", "name": f"{name}2"})
        .refused()
        .text
    )


@pytest.mark.slow
def test_a_redelivery_is_loaded_and_its_outcomes_are_listed(audited, tmp_path):
    review, table = fixy.load_review(audited), str(tmp_path / "labels.csv")
    mended, left = review.queue(2, kinds="missing_track")
    review.confirm(mended), review.confirm(left)
    review.apply_proposals([mended])
    Form("export_labels", audited, format="table", path=table).run()
    review.revert_proposals()
    assert ask(audited, "summary")["outcome"] == []

    form = Form("load_redelivery", audited, source=table)
    assert form.params["format"] == "table" and "1 fixed" in form.run()["report"]
    counts = dict(ask(audited, "summary")["outcome"])
    listed = {name: ask(audited, "page", verdict=name)["rows"] for name in counts}
    assert {name: len(rows) for name, rows in listed.items()} == counts
    assert [row["id"] for row in listed["fixed"]] == [mended.finding.id]
    assert left.finding.id in [row["id"] for row in listed["still_wrong"]]
    (picture,) = ask(audited, "pictures", findings=listed["fixed"])["pictures"]
    shown = picture["frames"][picture["key_frame"]]
    assert shown["proposals"] == [] and 0 in [box["source"] for box in shown["boxes"]]
    assert "nothing was loaded" in Form("load_redelivery", audited, source=table).run()["report"]


@pytest.mark.slow
def test_mending_twice_leaves_the_source_alone(audited):
    before = audited.values("ground_truth.detections.location")
    Form("mend_labels", audited).run()
    assert audited.count("ground_truth_mended.detections") > 0
    mended, again = audited.values("ground_truth_mended.detections.location"), Form("mend_labels", audited)
    assert "afresh" in again.text
    again.run()
    assert audited.values("ground_truth_mended.detections.location") == mended != before
    assert audited.values("ground_truth.detections.location") == before
