import json
from dataclasses import replace

import numpy as np
import pytest

from fiftyone_fixy import FixyError
from fiftyone_fixy.demo import Detector, simulate_drives
from fiftyone_fixy.engine import Settings
from fiftyone_fixy.evaluation import LABEL_KINDS, evaluate_scenes
from fiftyone_fixy.scene import NO_IDENTITY

DEFAULT = "Fixy, default"


def drives(count=2, **options):
    return list(simulate_drives(count, seed=11, **{"frames": 30, "lidar": False} | options))


@pytest.fixture(scope="module")
def report():
    return evaluate_scenes(drives(3), rate=0.5, plantings=1, without=["detector"])


@pytest.mark.slow
def test_processes_give_the_same_report():
    scenes = list(simulate_drives(2, seed=3, frames=15, objects=10, lidar=False))
    alone, shared = (evaluate_scenes(scenes, plantings=2, processes=count).to_json() for count in (1, 2))
    assert alone == shared


def test_fixes_undo_damage_and_a_witness_less_undoes_less(report):
    undone = report.damage_undone
    assert undone[0].max() == 0 and undone.columns[-1] == 2 * sum(report.planted.values())
    assert 1 >= undone.loc[DEFAULT].iloc[-1] > undone.loc["Fixy, without detector"].iloc[-1] + 0.1 > 0.1
    assert "Smooth mistakes found" in str(report)


def test_clean_labels_give_a_short_queue(report):
    assert report.likely_before_planting <= report.scenes


def test_the_default_beats_every_baseline_and_the_baselines_are_no_straw_men(report):
    table = report.table
    assert table.loc[DEFAULT, "AP"] > 2 * table["AP"].iloc[2:].max()
    missing = evaluate_scenes(drives(), rate=0.3, plantings=1, kinds=["missing_track"]).table["missing_track"]
    assert missing["consistency, by confidence"] > 0.7
    assert (
        missing["consistency, by confidence"]
        > missing["consistency, random order"]
        > missing["uncertainty sampling"]
    )


def test_it_holds_at_two_frames_a_second_without_poses():
    scenes = [replace(s, frames=replace(s.frames, world_from_frame=None)) for s in drives(3, fps=2)]
    assert evaluate_scenes(scenes, plantings=1, smooth=0).table.loc[DEFAULT, "AP"] >= 0.55


def test_the_report_reads_as_text_json_and_a_plot(report, tmp_path):
    assert list(report.planted) == list(LABEL_KINDS)
    assert f"Planted errors: {sum(report.planted.values())}" in str(report)
    stored = json.loads(report.to_json())
    assert stored["methods"][DEFAULT]["average_precision"]["all"] == report.table.loc[DEFAULT, "AP"]
    figure = report.plot(tmp_path / "report.png")
    assert [text.get_text() for text in figure.legends[0].texts] == list(report.table.index)
    assert (tmp_path / "report.png").stat().st_size > 10_000


def test_each_detector_gets_a_row_and_the_same_seed_the_same_figures():
    scenes = drives(1, detectors=[Detector("first"), Detector("second", noise_m=0.2)])
    report = evaluate_scenes(scenes, plantings=1, kinds=["missing_track"])
    assert list(report.table.index[-2:]) == ["confidence of first", "confidence of second"]
    assert report.to_json() == evaluate_scenes(scenes, plantings=1, kinds=["missing_track"]).to_json()


def test_labels_alone_and_without_ids_can_be_evaluated():
    (scene,) = drives(1, detectors=[])
    scene = replace(scene, boxes=replace(scene.boxes, identity=np.full(len(scene.boxes), NO_IDENTITY)))
    report = evaluate_scenes([scene], rate=0.5, plantings=1, smooth=0)
    assert list(report.table.index) == [DEFAULT] and "id_switch" not in report.planted
    assert report.table.loc[DEFAULT, "duplicate_label"] > 0.5


def test_errors_outside_the_declared_classes_do_not_count():
    report = evaluate_scenes(drives(), Settings(classes=["Car"]), plantings=1)
    assert list(report.measures[DEFAULT].recall_by_class) == ["car"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 0}, "No error could be planted"),
        ({"without": ["radar"]}, "without"),
        ({"plantings": 0}, "plantings"),
        ({"settings": Settings("predictions")}, "task"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(options, message):
    with pytest.raises(FixyError, match=message):
        evaluate_scenes(drives(1, frames=3), **options)
