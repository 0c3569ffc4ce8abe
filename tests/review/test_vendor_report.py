"""What goes to the vendor speaks of the vendor's own frames, files and tracks."""

import csv
import json
import re
import warnings

import car_park
import numpy as np
import pytest
from car_park import SPLIT, SPLIT_END, confirm_all, spoiled, tables
from reviewed import SCRIPT, audit, first

import fiftyone_fixy as fixy
from fiftyone_fixy.acceptance.report import report_text
from fiftyone_fixy.cli import main

NOTE = f"Two cars?\n{SCRIPT} & {{{{ 7 * 7 }}}}"


def vendors(labels):
    return labels.assign(
        track="car-" + labels.track.astype(str),
        source_file=[f"{frame:06}.pcd" for frame in labels.frame],
        labeller=np.where(labels.track % 2, "<b>odd</b>", "even"),
    )


@pytest.fixture(scope="module")
def reviewed(database, tmp_path_factory):
    """Confirmed, with the id switch fixed and audited again."""
    labels, found = tables(SCRIPT, first_frame=972)
    dataset = car_park.load(
        vendors(spoiled(labels)), found, "for-the-report", tmp_path_factory.mktemp("media")
    )
    audit(dataset)
    review = fixy.load_review(dataset)
    confirm_all(review)
    review.confirm(review.queue(1, verdicts="confirmed", kinds="missing_track")[0], note=NOTE, label="van")
    review.apply_proposals(review.queue(1, verdicts="confirmed", kinds="id_switch"))
    audit(dataset)
    yield review
    dataset.delete()


def test_reasons_and_exports_use_the_sources_frames_files_and_ids(reviewed, tmp_path):
    reviewed.export(tmp_path / "out.csv"), reviewed.export(tmp_path / "out.json")
    rows = {row["kind"]: row for row in csv.DictReader((tmp_path / "out.csv").open(newline=""))}
    shifted, split, missed = (rows[kind] for kind in ("bad_box", "id_switch", "missing_track"))
    assert "frame 980" in shifted["reason"] and "frame 981" in split["reason"]
    names = ("first_frame", "frame", "file", "track_id", "labeller")
    assert [shifted[name] for name in names] == ["980", "980", "000980.pcd", "car-5", "<b>odd</b>"]
    assert set(split["track_id"].split(", ")) == {f"car-{SPLIT}", f"car-{SPLIT_END}"}  # as delivered
    names = ("first_frame", "last_frame", "first_file", "last_file", "note", "corrected_class", "fixed")
    assert [missed[name] for name in names] == [
        "972",
        "987",
        "000972.pcd",
        "000987.pcd",
        NOTE,
        "van",
        "False",
    ]
    for record in json.loads((tmp_path / "out.json").read_text())["findings"]:
        assert all(box["file"] == f"{box['frame']:06}.pcd" for box in record["boxes"] + record["proposals"])


@pytest.fixture(scope="module")
def report(reviewed, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    with pytest.raises(SystemExit, match="0"):
        main(["report", reviewed.dataset.name, str(path)])
    return path


def test_the_report_is_one_file_with_rates_and_a_picture_of_each_finding(reviewed, report):
    text = report.read_text()
    assert len(re.findall(r'<img [^>]*src="data:image/webp;base64,', text)) == text.count("<article") == 4
    assert re.findall(r'<table id="by-(\w+)"', text) == ["kind", "class", "labeller", "scene"]
    assert f"{1000 * 4 / reviewed.dataset.count('ground_truth.detections'):.2f}" in text
    assert "000972.pcd to 000987.pcd" in text and "<script" not in text
    sample = reviewed.dataset.first()
    assert sample.id not in text and sample.filepath not in text


def test_the_report_replaces_only_a_report_on_this_dataset(lot, report, tmp_path):
    path = tmp_path / "out.html"
    assert fixy.write_report(lot, path) == fixy.write_report(lot, path) == 0
    path.write_text(report.read_text())
    with pytest.raises(fixy.FixyError, match="overwrite=True"):
        fixy.write_report(lot, path)
    fixy.load_review(lot).confirm(first(fixy.load_review(lot), "bad_box"))
    fixy.load_redelivery(lot, spoiled(tables()[0], [car_park.SHIFTED]), "table", media_dir=tmp_path)
    assert fixy.write_report(lot, path, overwrite=True) == 1
    text = path.read_text()
    assert 'id="trend"' in text and "<mark>still wrong</mark>" in text
    assert re.search(f'id="fixed".*<td>{SPLIT_END}, .*id="still_wrong".*<td>{car_park.SHIFTED}<', text, re.S)


def test_applying_fixes_changes_no_figure_picture_or_caption(lot):
    review = fixy.load_review(lot)
    confirm_all(review)
    before = report_text(review)[0]
    assert review.apply_proposals().boxes > 0
    assert re.sub(r" *<mark>.*</mark>", "", report_text(review)[0]).split() == before.split()


def test_a_gap_names_the_files_of_its_own_frames_and_names_stay_text(dataset_name, tmp_path):
    labels = vendors(tables()[0].query("track != 4 or not 6 <= frame <= 9")).assign(label="乗用車")
    audit(dataset := car_park.load(labels, (), dataset_name, tmp_path), None)
    confirm_all(review := fixy.load_review(dataset))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        text = report_text(review)[0]
    assert "000006.pcd to 000009.pcd" in text and re.search("<figcaption>.*乗用車", text, re.S)


def test_in_a_browser_the_pictures_load_and_users_text_stays_text(report, browser):
    page, requests = browser.new_page(viewport={"width": 1100, "height": 900}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    shown = page.inner_text("body")
    assert NOTE in shown and "<b>odd</b>" in shown
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 400)") == [True] * 4
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    page.screenshot(path=report.with_suffix(".png"), full_page=True)
