import fiftyone as fo
import pytest
from checked_datasets import (
    BLIP,
    FRAMES,
    GAP,
    KITTI_PLACE,
    ORDER,
    cuboid,
    rectangle,
    rig,
    sequences,
    videos,
    where,
)
from fiftyone import ViewField as F

import fiftyone_fixy as fixy
from fiftyone_fixy import FixyError, exclude_flagged, run_assertions
from fiftyone_fixy.assertions import assertion, consistency


@pytest.mark.parametrize("make", [cuboid, rectangle])
def test_hits_become_severities_findings_and_marks(dataset_name, make):
    dataset = sequences(dataset_name, make)
    results = run_assertions(dataset, **ORDER)
    ids = dataset.values("id")

    assert where(dataset.values("assertions_flicker")) == [GAP]
    assert dataset.values("assertions_multibox") == [0] * FRAMES
    assert dataset.sort_by("assertions_appear", reverse=True).first().id == ids[BLIP]
    assert "assertions_flicker" in dataset.list_indexes()
    found = {finding.kind: finding for finding in results.findings}
    assert {kind: finding.sample_id for kind, finding in found.items()} == {
        "flicker": ids[GAP],
        "appear": ids[BLIP],
    }
    assert [box.sample_id for box in found["flicker"].boxes] == [ids[GAP - 1], ids[GAP + 1]]
    assert dataset.values("assertions_proposals.detections.location")[GAP] == (
        [[12, 0, -1]] if make is cuboid else None
    )
    steady, ghost = dataset[ids[BLIP]].predictions.detections
    assert (steady.assertions_score, steady.assertions_track) == (0, found["flicker"].track)
    assert (ghost.assertions_issue, ghost.assertions_reason) == ("appear", "car appears for only 0.1 s")


def test_image_boxes_that_carry_a_3d_place_stay_2d(dataset_name):
    dataset = sequences(dataset_name, lambda *place, **more: rectangle(*place, **more, **KITTI_PLACE))
    findings = run_assertions(dataset, **ORDER).findings
    assert {finding.kind: finding.dimensions for finding in findings} == {
        "flicker": pytest.approx((0.1, 0.1, 0)),
        "appear": pytest.approx((0.1, 0.1, 0)),
    }


def test_deleting_the_run_leaves_no_trace(dataset_name):
    for dataset in (sequences(dataset_name), videos(f"{dataset_name}-videos")):
        video = dataset.media_type == "video"

        def state(dataset=dataset, video=video):
            schema = [
                *dataset.get_field_schema(flat=True),
                *(dataset.get_frame_field_schema(flat=True) or ()),
            ]
            return (
                schema,
                dataset.list_indexes(),
                dataset.values("frames.predictions" if video else "predictions"),
            )

        before = state()
        run_assertions(dataset, **({"progress": False} if video else ORDER))
        fixy.delete_results(dataset, "assertions")
        assert state() == before


def test_videos_are_timed_by_their_frame_rate(dataset_name):
    dataset = videos(dataset_name)
    results = run_assertions(dataset, progress=False)
    assert [where(values) for values in dataset.values("frames.assertions_flicker")] == [[GAP], [GAP]]
    assert dataset.values("assertions_appear") == [1, 1]
    assert (
        sorted((f.kind, f.frames) for f in results.findings)
        == [("appear", (9, 9))] * 2 + [("flicker", (5, 5))] * 2
    )
    assert dataset.first().frames[BLIP + 1].predictions.detections[1].assertions_issue == "appear"

    run_assertions(dataset.limit(1), "frames.predictions", fps=1, progress=False)
    assert dataset.values("assertions_flicker") == [0, 1]


def test_a_video_view_chooses_frames_and_labels(dataset_name):
    dataset = videos(dataset_name)
    sure = dataset.filter_labels("frames.predictions", F("confidence") > 0.5)
    assert {f.kind for f in run_assertions(sure, key="sure", progress=False).findings} == {"flicker"}
    late = dataset.match_frames(F("frame_number") > 6)
    assert {f.kind for f in run_assertions(late, key="late", progress=False).findings} == {"appear"}
    assert dataset.first().frames[1].late_appear is None


def test_a_video_without_a_frame_rate_is_refused(dataset_name):
    with pytest.raises(FixyError, match="compute_metadata"):
        run_assertions(videos(dataset_name, frame_rate=None))


def test_what_a_view_leaves_out_is_not_absent_and_not_written(dataset_name):
    dataset = sequences(dataset_name)
    view = dataset.match(F("timestamp") != 0.1).filter_labels(
        "predictions", (F("colour") == "red") & (F("confidence") > 0.5), only_matches=False
    )
    assert [finding.kind for finding in run_assertions(view, **ORDER).findings] == ["flicker"]
    assert dataset.values("assertions_flicker")[:3] == [0, None, 0]
    assert dataset.values("predictions.detections.assertions_score")[BLIP] == [0, None]


def test_a_rerun_replaces_results_in_its_view_and_leaves_the_rest(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")
    run_assertions(dataset, **ORDER)
    sure = dataset.filter_labels("predictions", F("confidence") > 0.5, only_matches=False)
    run_assertions(sure, **ORDER)
    assert len(fixy.load_results(dataset, "assertions").findings) == 4

    run_assertions(dataset.match(F("scene") == "a"), assertions="appear", min_confidence=0.5, **ORDER)
    assert {finding.scene for finding in fixy.load_results(dataset, "assertions").findings} == {"b"}
    assert dataset.values("assertions_flicker")[GAP::FRAMES] == [None, 1]
    assert dataset.values("predictions.detections.assertions_issue")[BLIP::FRAMES] == [
        [None, None],
        [None, "appear"],
    ]


def test_none_is_no_output_and_broken_boxes_are_counted(dataset_name):
    dataset = sequences(dataset_name)
    dataset.match(F("timestamp") == GAP / 10).clear_sample_field("predictions")
    sample = dataset.first()
    sample.predictions.detections += [cuboid(float("nan")), rectangle(3)]
    sample.save()
    results = run_assertions(dataset, **ORDER)
    assert [finding.kind for finding in results.findings] == ["appear"]
    assert results.summary.counts["broken boxes skipped"] == results.summary.counts["2D boxes skipped"] == 1


def test_own_assertions_see_inputs_and_attributes_and_may_fail(dataset_name):
    @assertion(attributes="colour")
    def blue_in_a(window):
        return (window.now.output.attributes["colour"] == "blue") * (window.now.input["scene"] == "a")

    def early(window):
        return window.now.time_s < 0.25

    def broken(window):
        raise KeyError("$oops")

    dataset = sequences(dataset_name, scenes="ab")
    results = run_assertions(dataset, assertions=[broken, blue_in_a, early], input_fields=["scene"], **ORDER)
    assert where(dataset.values("assertions_blue_in_a")) == [2]
    assert dataset.count("assertions_broken") == 0
    assert (
        results.summary.notes[0] == "The assertion broken raised on 24 of 24 frames, first KeyError: '$oops'"
    )
    assert [(f.frames, f.boxes) for f in results.findings.where(kinds=["early"])] == [((0, 2), ())] * 2


@pytest.mark.parametrize(
    "wrap", [lambda label: label, lambda label: fo.Classifications(classifications=[label])]
)
def test_classifications(dataset_name, wrap):
    dataset = fo.Dataset(dataset_name)
    labels = [wrap(fo.Classification(label=label)) for label in ["normal"] * 5 + ["AF"] * 2 + ["normal"] * 5]
    dataset.add_samples(
        fo.Sample(f"/data/{n}.png", scene="a", timestamp=10.0 * n, rhythm=v) for n, v in enumerate(labels)
    )
    (finding,) = run_assertions(
        dataset, "rhythm", consistency("label", within_s=30), time_unit="s", **ORDER
    ).findings
    assert (finding.kind, finding.label, finding.span_s) == ("label_changes", "AF", (50, 60))
    assert (
        len(exclude_flagged(dataset).match(F("rhythm.label").exists() | F("rhythm.classifications").length()))
        == 10
    )


def test_unrelated_images_get_the_per_frame_checks(dataset_name):
    dataset = sequences(dataset_name, rectangle)
    sample = dataset.last()
    sample.predictions.detections = [rectangle(10 + n / 10) for n in range(3)]
    sample.save()
    assert [finding.kind for finding in run_assertions(dataset, progress=False).findings] == ["multibox"]
    with pytest.raises(FixyError, match="time_field"):
        run_assertions(dataset, assertions="flicker", key="other")


def test_excluding_hides_just_the_flagged_boxes(dataset_name):
    dataset = sequences(dataset_name)
    run_assertions(dataset, **ORDER)
    left = exclude_flagged(dataset).values(F("predictions.detections").length())
    assert left == [0 if abs(n - GAP) <= 1 else 1 for n in range(FRAMES)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"field": "scene"}, "Fields that could serve: predictions"),
        ({"assertions": ["os.system"]}, "no assertion 'os.system'"),
        ({"assertions": []}, "at least one"),
        ({"assertions": "sensor_agreement"}, "camera_field"),
        ({"camera_field": "predictions"}, "grouped dataset"),
        ({"assertions": assertion(len, name="score")}, "assertions_score"),
        ({"key": "my"}, "would overwrite 'my_flicker'"),
        ({"min_confidence": "high"}, "min_confidence"),
        ({"input_fields": ["speed"]}, "no such field"),
        ({"frame_rate": 10}, "no option 'frame_rate'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(dataset_name, arguments, cause):
    dataset = sequences(dataset_name)
    dataset.add_sample_field("my_flicker", fo.FloatField)
    schema = list(dataset.get_field_schema(flat=True))
    with pytest.raises(FixyError, match=cause):
        run_assertions(dataset, **arguments, **ORDER)
    assert list(dataset.get_field_schema(flat=True)) == schema
    assert dataset.list_runs() == []


def test_sensor_agreement_spares_classes_that_the_camera_never_names(dataset_name):
    dataset = rig(dataset_name, "samples")
    lidar, camera = dataset.select_group_slices("top"), dataset.select_group_slices("front")
    camera.exists("seen").set_field("seen.detections.label", "Car").save()
    unseen = (F("location")[1] == 10).if_else("cyclist", "car")
    lidar.set_field("predictions.detections.label", unseen).save()
    results = run_assertions(dataset, camera_field="seen", **ORDER)
    assert not results.findings and "cyclist" in str(results.summary)
    told = fixy.assertions.sensor_agreement(classes=["cyclist"])
    assert run_assertions(dataset, assertions=told, camera_field="seen", **ORDER).findings


@pytest.mark.slow
@pytest.mark.parametrize("calibration", ["samples", "ego", "world"])
def test_sensor_agreement_finds_the_calibration_wherever_fiftyone_keeps_it(dataset_name, calibration):
    dataset = rig(dataset_name, calibration)
    results = run_assertions(dataset, camera_field="seen", **ORDER)
    (finding,) = results.findings
    assert (finding.kind, finding.location, finding.frames) == ("sensor_agreement", (20, 10, -1), (1, 2))
    assert dataset.group_slice == "front"
    assert dataset.count("assertions_score") == 0


def test_a_camera_that_cannot_be_placed_is_refused(dataset_name):
    with pytest.raises(FixyError, match="No transform places the camera 'front'"):
        run_assertions(rig(dataset_name, None), camera_field="seen", **ORDER)


@pytest.mark.slow
@pytest.mark.parametrize("make", [cuboid, rectangle, None], ids=["lidar", "images", "videos"])
def test_hits_can_be_reviewed_and_keep_their_verdicts_through_a_rerun(dataset_name, make):
    def at_start(window):
        return window.now.time_s == 0

    dataset = sequences(dataset_name, make) if make else videos(dataset_name)
    arguments = {"assertions": ["flicker", "appear", at_start], **(ORDER if make else {"progress": False})}
    results = run_assertions(dataset, **arguments)
    review = fixy.load_review(dataset, "assertions")
    assert all(review.plot(finding).axes for finding in results.findings[:3])
    review.confirm(review.queue(kinds=["appear"])[0].finding)
    run_assertions(dataset, **arguments)
    assert dataset.count_sample_tags() == {"relabel": 1}
    entries = fixy.load_review(dataset, "assertions").queue(verdicts=None)
    assert len(entries) == len(results.findings)
    assert [entry.finding.kind for entry in entries if entry.verdicts] == ["appear"]
