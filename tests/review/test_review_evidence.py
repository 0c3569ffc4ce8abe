from pathlib import Path

import fiftyone as fo
import numpy as np
import pytest
from PIL import Image
from reviewed import SCENES, audit, first

import fiftyone_fixy.app.review
from fiftyone_fixy import FixyError, run_assertions
from fiftyone_fixy.dataset.review.views import track_view
from fiftyone_fixy.review import create_workspace, load_review
from points import count_points


def view_of_track(review, finding):
    return track_view(
        review.dataset, review.key, finding, review.current_run().surroundings.scene_of(finding)
    )


def test_the_picture_keeps_points_on_the_object_as_the_ego_moves(review):
    picture = review.picture(first(review, "missing_track"))
    assert picture.frames[picture.key_frame]["focus"][:3] == pytest.approx(picture.finding.location, abs=1e-3)
    assert picture.frames[picture.key_frame]["ego"] == [0, 0, 0] != picture.frames[0]["ego"]
    own = [(n, box) for n, frame in enumerate(picture.frames) for box in frame["boxes"] if box["own"]]
    assert {box["source"] for _, box in own} == {1}  # only the detector has it
    inside = [
        count_points(np.array(box["shape"]), picture.points(n) + picture.frames[n]["focus"][:3], 0.2)
        for n, box in own
    ]
    assert np.median(inside) >= 3


def test_an_object_that_changes_id_is_shown_under_both(review):
    split = next(e for e in review.queue(None, kinds="id_switch") if "changes id" in e.finding.reason)
    picture = review.picture(split)
    before, after = (
        [box["name"] for box in picture.frames[frame]["boxes"] if box["own"] and box["source"] == 0]
        for frame in (picture.key_frame - 1, picture.key_frame)
    )
    assert len(before) == len(after) == 1 and before != after


def test_the_tracks_view_shows_only_its_boxes_and_no_null_list(review):
    finding = first(review, "missing_label").finding
    view = view_of_track(review, finding)
    assert view.values("timestamp") == sorted(view.values("timestamp"))
    assert view.distinct("predictions.detections.fixy_track") == [finding.track]
    proposed = view.values("fixy_proposals.detections.finding")
    assert {None if ids is None else tuple(ids) for ids in proposed} == {(), (finding.id,)}


def test_every_finding_plots_whatever_its_names(review):
    entries = {entry.finding.kind: entry for entry in review.queue(None)}
    for entry in entries.values():
        figure = review.plot(entry)
        assert entry.finding.scene in figure.get_suptitle()
        assert len(figure.axes) > 2
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(FixyError, match="frame must be one of"):
        review.plot(entry, frame=999)


@pytest.mark.slow
def test_a_run_without_scenes_or_poses_is_reviewed_frame_by_frame(drives):
    audit(drives, key="frames", scene_field=None, time_field=None, pose_field=None)
    review = load_review(drives, "frames")
    entry = review.queue(1)[0]
    assert len(review.picture(entry).frames) == 1
    review.confirm(entry)
    assert review.breakdown("scene")["confirmed"].sum() == 1


def test_assertions_on_images_have_a_timeline_and_take_verdicts(dataset_name, tmp_path):
    dataset = fo.Dataset(dataset_name)
    for frame in range(21):
        boxes = (
            []
            if frame == 10
            else [fo.Detection(label="car", bounding_box=[0.4, 0.4, 0.2, 0.2], confidence=0.9)]
        )
        found = fo.Detections(detections=boxes)
        dataset.add_sample(
            fo.Sample(str(tmp_path / f"{frame}.png"), scene="a", t=frame / 10, predictions=found)
        )
    run_assertions(dataset, scene_field="scene", time_field="t", progress=False)
    review = load_review(dataset, "assertions")
    (entry,) = review.queue()
    assert entry.finding.kind == "flicker"
    assert [bool(frame["boxes"]) for frame in review.picture(entry).frames] == [n != 10 for n in range(21)]
    assert review.plot(entry).axes
    assert entry.finding.sample_id in view_of_track(review, entry.finding).values("id")
    review.confirm(entry)
    assert dataset[entry.finding.sample_id].tags == ["relabel"]
    with pytest.raises(FixyError, match="does not audit labels"):
        review.apply_proposals()


def test_breakdowns_add_up_and_put_the_worst_first(drives, review):
    entries = review.queue(None)
    review.confirm(entries[-1]), review.dismiss(entries[0])
    expected = 1 + sum(entry.finding.score for entry in entries[1:-1])
    drives.set_values("vendor", ["$a" if scene == SCENES[0] else None for scene in drives.values("scene")])
    for by in ("kind", "class", "scene", "vendor"):
        table = review.breakdown(by)
        assert table[["findings", "confirmed", "dismissed"]].sum().tolist() == [len(entries), 1, 1]
        assert table["expected"].sum() == pytest.approx(expected)
        assert table.iloc[:, -1].is_monotonic_decreasing
    assert set(table.index) == {"$a", None}
    assert table.loc["$a", "boxes"] == drives.match({"vendor": "$a"}).count("ground_truth.detections")
    assert set(review.breakdown("scene").index) == set(SCENES)
    with pytest.raises(FixyError, match="Cannot break findings down by 'pose'"):
        review.breakdown("pose")


def test_the_workspace_leaves_the_users_settings_alone_unless_asked(drives):
    drives.app_config.color_scheme = fo.ColorScheme(
        opacity=0.9, fields=[{"path": "other", "fieldColor": "red"}]
    )
    drives.save()
    settings = drives.app_config.to_dict()
    name = create_workspace(drives, thumbnails=False)
    assert (drives.app_config.to_dict(), drives.has_field("fixy_thumbnail")) == (settings, False)
    drives.update_workspace_info(name, {"description": "mine"})

    create_workspace(drives, save_colors=True)
    assert drives.get_workspace_info(name)["description"] == "mine"
    assert {"path": "other", "fieldColor": "red"} in drives.app_config.color_scheme.fields
    assert drives.app_config.color_scheme.opacity == 0.3
    assert len(drives.exists("fixy_thumbnail")) == len(drives)
    thumbnail = drives.sort_by("fixy_queue_score", reverse=True).first().fixy_thumbnail
    assert len(np.unique(Image.open(thumbnail.filepath).convert("L"))) >= 3  # background, ground and objects


def test_the_panels_loader_lists_all_its_files():
    folder = Path(fiftyone_fixy.app.review.__file__).parent / "panel"
    loader = (folder / "index.js").read_text()
    assert [file.name for file in folder.iterdir() if f'"{file.name}"' not in loader] == ["index.js"]


def test_the_queue_shows_on_every_slice_and_follows_a_rerun(grouped):
    results = audit(grouped, min_score=0.9)
    in_order = results.queue.values("group.id")
    cameras = grouped.select_group_slices("camera").exists("fixy_queue_score")
    assert set(cameras.values("group.id")) == set(in_order) != set()
    assert results.top(len(in_order)) == list(results.findings)[: len(in_order)]


def test_the_indexes_for_sorting_leave_a_drives_frames_in_order(drives):
    indexes = [[path for path, _ in index["key"]] for index in drives.get_index_information().values()]
    assert ["fixy_issues", "scene", "fixy_score"] in indexes
    for query in ({"scene": SCENES[1]}, {"scene": SCENES[1], "fixy_issues": "missing_track"}):
        times = drives.match(query).values("timestamp")
        assert times == sorted(times) != []
