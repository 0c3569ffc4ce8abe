"""Labels mended by machine go to a field of their own, obey verdicts, and lose nothing."""

from pathlib import Path

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from audited import audit, everything, make_dataset
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy.cli import main
from fiftyone_fixy.run.options import guess_fields

CARS, FRAMES, GAP = 12, 20, range(8, 11)
GAPPED, STRAY_CAR, STRAY_FRAME = (3, 7), 5, 14


def street(name, folder, tracked=True):
    """Two drives past parked cars. In each, two cars have a gap and a third has a stray box."""
    rng, rows = np.random.default_rng(4), []
    for scene, car, frame in np.ndindex(2, CARS, FRAMES):
        place = {"x": 7.0 * (car // 2) - 0.4 * frame, "y": (-5.0, 5.0)[car % 2], "z": -0.9, "yaw": 0.0}
        size = {"length": 4.1 + 0.04 * car, "width": 1.8, "height": 1.5, "label": "car"}
        ego = {"pose_x": 0.4 * frame, "pose_y": 0.0, "pose_z": 0.0, "pose_yaw": 0.0}
        when = {"scene": f"s{scene}", "frame": frame, "timestamp": frame / 10}
        rows.append(when | place | size | ego | {"track": car, "paint": f"colour {car}"})
    labels = pd.DataFrame(rows)
    found = labels.drop(columns=["track", "paint"]).assign(confidence=rng.uniform(0.6, 1, len(labels)))
    found[["x", "y"]] += rng.normal(0, 0.05, (len(found), 2))
    labels[["x", "y"]] += rng.normal(0, 0.02, (len(found), 2))
    labels.loc[(labels.track == STRAY_CAR) & (labels.frame == STRAY_FRAME), "y"] += 1.3
    labels = labels[~(labels.track.isin(GAPPED) & labels.frame.isin(GAP))]
    labels = labels if tracked else labels.drop(columns="track")
    dataset = fixy.formats.import_table(labels, name, results=found, media_dir=folder, progress=False)
    audit(dataset)
    return dataset


@pytest.fixture
def dataset(dataset_name, tmp_path):
    return street(dataset_name, tmp_path)


def mend(samples, name="mended", **options):
    return fixy.mend_labels(samples, name, progress=False, **options)


def boxes(samples, field="mended", *names):
    names = names or ("index", "label", "location", "dimensions", "rotation", "paint")
    return samples.values([f"{field}.detections.{name}" for name in names])


def test_gaps_and_strays_are_mended_and_the_rest_comes_through(dataset, tmp_path):
    source = list(dataset._sample_collection.find({}, ["ground_truth"]))
    done = mend(dataset)
    assert (done.added, done.dropped) == (2 * len(GAPPED) * len(GAP), 0) and done.changed >= 2
    assert list(dataset._sample_collection.find({}, ["ground_truth"])) == source
    for sample in dataset:
        assert sorted(box.index for box in sample.mended.detections) == list(range(CARS))
        before = {box.id: box for box in sample.ground_truth.detections}
        for box in sample.mended.detections:
            assert abs(abs(box.location[1]) - 5) < 0.15 and not box.has_field("fixy_score")
            old = before.get(box.id)
            same = old is not None and all(box[n] == old[n] for n in ("location", "dimensions", "rotation"))
            assert box.has_field("mend_reason") != same
            assert (box.index, box.paint) == (old.index, old.paint) if old else box.drawn_by == "fixy"

    first = boxes(dataset)
    dataset.limit(2).evaluate_detections("predictions", "mended", eval_key="after", progress=False)
    assert mend(dataset) == done and boxes(dataset) == first
    assert "mended" not in guess_fields(dataset, {})["pred_field"]

    fixy.formats.export_labels(dataset, tmp_path / "out.csv", "table", label_field="mended")
    table = pd.read_csv(tmp_path / "out.csv")
    assert len(table) == 2 * CARS * FRAMES and "mend_reason" not in table


def test_verdicts_are_obeyed(dataset):
    one, other = (fixy.load_review(dataset, auditor=name) for name in "ab")
    gaps = {
        (e.finding.scene, round((e.finding.location[0] + 4 * e.finding.time_s) / 7)): e
        for e in one.queue(9, kinds="missing_label")
    }
    one.dismiss(gaps["s0", 1])
    one.confirm(gaps["s0", 3], label="van")
    one.dismiss(gaps["s1", 1])
    other.confirm(gaps["s1", 1])  # unaware, so in dispute
    one.dismiss(one.queue(1, kinds="bad_box", scenes="s0")[0])
    mend(dataset)

    def track(scene, car):
        frames = dataset.match(F("scene") == scene).sort_by("frame").values("mended.detections")
        return [box for frame in frames for box in frame if box.index == car]

    assert len(track("s0", 3)) == len(track("s1", 3)) == FRAMES - len(GAP)
    assert [box.label for box in track("s0", 7)] == ["van"] * FRAMES
    assert (
        track("s0", STRAY_CAR)[STRAY_FRAME].location[1] > 6 > track("s1", STRAY_CAR)[STRAY_FRAME].location[1]
    )


@pytest.mark.slow
def test_a_view_loses_no_frame_and_edits_by_hand_are_kept(dataset):
    first, second = (dataset.match(F("scene") == name) for name in ("s0", "s1"))
    unlabelled = second.last()
    unlabelled.ground_truth = None
    unlabelled.save()
    mend(first)
    assert boxes(second) == boxes(second, "ground_truth") and boxes(first) != boxes(first, "ground_truth")

    sample = first.first()
    sample.mended.detections[0].label = "bus"
    sample.save()
    with pytest.raises(SystemExit) as end:
        main(["mend", dataset.name])
    assert end.value.code == 0 and "bus" in first.distinct("mended.detections.label")
    assert second.count("mended.detections") == CARS * (FRAMES - 1) and second.last().mended is None
    assert "overwrite" in str(mend(first))
    mend(first, overwrite=True)
    assert first.distinct("mended.detections.label") == ["car"]


def test_untracked_labels_stay_untracked(dataset_name, tmp_path):
    dataset = street(dataset_name, tmp_path, tracked=False)
    assert mend(dataset).added
    assert not any(dataset.count(f"mended.detections.{name}") for name in ("index", "instance"))


@pytest.mark.slow
def test_a_ruined_drive_is_named_and_once_dismissed_is_mended_as_it_lies(dataset):
    ruined = dataset.match(F("scene") == "s1")
    ruined.set_field("ground_truth.detections.rotation", [0, 0, np.pi]).save()
    (fault,) = audit(dataset).findings.where(scenes="s1")
    assert "s1" in str(mend(dataset))
    fixy.load_review(dataset).dismiss(fault)
    assert "s1" not in str(mend(dataset)) and ruined.count("mended.detections") == CARS * FRAMES
    assert all(np.cos(turn[2]) < -0.9 for frame in boxes(ruined, "mended", "rotation")[0] for turn in frame)


@pytest.mark.slow
def test_what_cannot_be_mended_is_refused_before_anything_is_written(dataset):
    fixy.correct_predictions(
        dataset, "ground_truth", "corrected", scene_field="scene", time_field="timestamp"
    )
    audit(dataset, key="model", task="predictions")
    before = everything(dataset)
    for name in ("ground_truth", "predictions", "scene", "fixy_proposals", "corrected", "a.b", "$x", ""):
        with pytest.raises(fixy.FixyError, match="out_field"):
            mend(dataset, name)
    for key in ("model", "absent"):
        with pytest.raises(fixy.FixyError, match=key):
            mend(dataset, key=key)
    assert everything(dataset) == before
    with pytest.raises(fixy.FixyError, match="compute_fixy"):
        mend(dataset.limit(30).clone(f"{dataset.name}-copy"))


@pytest.mark.slow
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_earlier_releases_run_is_mended_after_another_audit(dataset_name, release):
    folder = Path(__file__).with_name("stored") / release / "dataset"
    dataset = fo.Dataset.from_dir(str(folder), fo.types.FiftyOneDataset, name=dataset_name, progress=False)
    with pytest.raises(fixy.FixyError, match="compute_fixy"):
        mend(dataset)
    fixy.load_results(dataset).rerun(progress=False)
    mend(dataset)
    assert dataset.count("mended") == dataset.count("ground_truth")


@pytest.mark.slow
def test_workers_mend_alike_and_no_id_is_twice_in_a_frame(dataset_name):
    dataset = make_dataset(dataset_name)
    audit(dataset.map_labels("ground_truth", {"car": "auto"}))
    assert mend(dataset).changed and mend(dataset, "shared", num_workers=2)
    names = ("label", "location", "dimensions", "mend_reason")
    assert boxes(dataset, "mended", *names) == boxes(dataset, "shared", *names)
    assert "auto" not in dataset.distinct("mended.detections.label")
    assert all(len(set(ids)) == len(ids) for ids in dataset.values("mended.detections.index"))
