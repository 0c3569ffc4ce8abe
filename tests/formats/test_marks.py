"""Findings travel with the labels, and do not come back as labels."""

import numpy as np
import pandas as pd
import pytest
from round_trips import exported, files_in, imported

import fiftyone_fixy as fixy
from fiftyone_fixy.cli import main
from fiftyone_fixy.formats import FORMATS, export_labels, import_table

SHAPE = {"label": "car", "z": -1.0, "length": 4.4, "width": 1.8, "height": 1.5, "yaw": 0.0}
BOXES = ["ground_truth.detections.label", "ground_truth.detections.location"]


@pytest.fixture(scope="module")
def tables():
    """Car 3 lacks frame 8, and car 5 jumps aside in frame 12."""
    rng = np.random.default_rng(0)
    frame, track = (grid.ravel() for grid in np.mgrid[:20, :10])
    place = {"x": 10.0 * (track // 2) + 8 - frame / 5, "y": 8.0 * (track % 2) - 4}
    cars = pd.DataFrame({"scene": "a", "frame": frame, "time": frame / 10, "track": track} | place | SHAPE)
    found = cars.drop(columns="track").assign(score=rng.uniform(0.7, 1, len(cars)))
    for table in (cars, found):
        table[["x", "y"]] += rng.normal(0, 0.02, (len(cars), 2))
    cars.loc[(track == 5) & (frame == 12), "y"] += 1.3
    return cars[(track != 3) | (frame != 8)], found


@pytest.fixture
def review(tables, dataset_name):
    dataset = import_table(tables[0], dataset_name, results=tables[1], progress=False)
    fixy.compute_fixy(dataset, scene_field="scene", time_field="timestamp", progress=False)
    return fixy.load_review(dataset)


def test_marks_say_what_is_wrong_and_leave_the_labels_as_they_are(review, tmp_path):
    review.confirm(review.queue(1, kinds="missing_label")[0], note="=behind\nthe van")
    entries = [*review.to_relabel(), *review.queue(1, kinds="bad_box")]
    summary = export_labels(review.dataset, tmp_path / "marked.csv", "table", findings=entries)
    assert (summary.findings, summary.proposed, summary.boxes) == (2, 2, 199)
    table = pd.read_csv(summary.path)
    gap, mended = table.dropna(subset="fixy_proposed").itertuples()
    assert (gap.frame, mended.frame, mended.y) == (8, 12, pytest.approx(4, abs=0.1))
    assert entries[0].finding.reason in gap.fixy_proposed and "=behind the van" in gap.fixy_proposed
    assert entries[1].finding.reason in table.query("track == 5 and frame == 12").fixy_suspect.item()
    assert not table.duplicated(["frame", "track"]).any()

    again = imported("table", summary.path)
    paths = [*BOXES, "ground_truth.detections.index"]
    assert again.values(paths) == review.dataset.values(paths)
    assert not [path for path in again.get_field_schema(flat=True) if "fixy" in path]
    table.loc[gap.Index, "fixy_proposed"] = None  # the labeller accepts it
    assert imported("table", table).count("ground_truth.detections") == 200

    assert review.apply_proposals().done
    assert not export_labels(
        review.dataset, tmp_path / "mended.csv", "table", findings=review.judged()
    ).findings


@pytest.mark.slow
def test_every_format_that_holds_marks_sheds_them_again(review, tmp_path):
    for name in [name for name, format in FORMATS.items() if format.holds_marks]:
        rate = {"fps": 10} if "fps" in FORMATS[name].signature.parameters else {}
        plain = imported(name, exported(review.dataset, name, tmp_path / "plain"), **rate)
        again = imported(name, exported(review.dataset, name, tmp_path, findings=review.queue(2)), **rate)
        assert again.values(BOXES) == plain.values(BOXES), name
        summary = export_labels(again, tmp_path / "clean" / name, name)
        assert (summary.changed, summary.added, summary.deleted) == (0, 0, 0), name
        assert "missing_label" not in str(files_in(summary.path)) + str(again.first()), name


def test_the_command_marks_the_confirmed_or_the_first(review, tmp_path, capsys):
    def run(which, format="table"):
        path = tmp_path / f"{which}.csv"
        with pytest.raises(SystemExit) as end:
            main(["export", review.dataset.name, str(path), "--format", format, "--findings", which])
        return end.value.code or pd.read_csv(path).fixy_proposed.count()

    assert run("2") == 2
    assert run("confirmed") == run("some") == run("1", "kitti") == 1
    assert not (tmp_path / "confirmed.csv").exists() and "no place for findings" in capsys.readouterr().err
    review.confirm(review.queue(1, kinds="bad_box")[0])
    assert run("confirmed") == 1 and (tmp_path / "confirmed.csv").exists()
