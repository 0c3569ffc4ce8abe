"""Each job in Chromium, twice in a row with the forms' defaults."""

import csv
import json

import fiftyone as fo
from forms_driver import FIELDS
from playwright.sync_api import expect

import fiftyone_fixy as fixy
from app_driver import Panel
from fiftyone_fixy.formats import import_kitti


def labels(dataset):
    """The labels as stored, by id, without what runs and tagging write on them."""
    samples = dataset._sample_collection.find({"ground_truth": {"$ne": None}}, ["ground_truth"])
    boxes = (box for sample in samples for box in sample["ground_truth"]["detections"])
    return {box["_id"]: {k: v for k, v in box.items() if k != "tags" and "fixy" not in k} for box in boxes}


def findings(dataset, key="fixy"):
    dataset.reload()
    return [(f.id, f.frames, f.boxes) for f in fixy.load_results(dataset, key).findings]


def first_tile_under(app, dataset, field, value):
    """Filters the grid, and returns the sample that it starts with, by the App's request for that page."""

    def is_first_page(request):  # later pages of the loading before may still be on their way
        if "paginateSamplesQuery" not in (request.post_data or ""):
            return False
        asked = request.post_data_json["variables"]
        return asked.get("after") is None and field in asked["filters"]

    with app.page.expect_request(is_first_page) as page:
        app.filter(field, value)
    return dataset[page.value.response().json()["data"]["samples"]["edges"][0]["node"]["sample"]["_id"]]


def change_labels(app, panel, choice, report):
    panel["hand-off"].click()
    app.page.locator('[data-fixy="apply"]').click()
    form = app.cy("operators-prompt-modal")
    form.get_by_text(choice).click()
    expect(form.get_by_role("button", name="Change the labels")).to_be_disabled()
    expect(form).not_to_contain_text("Invalid")
    app.screenshot("kitti_apply_form")
    app.page.keyboard.press("u")  # keys typed into a form are no verdicts
    form.get_by_role("checkbox").check()
    app.submit(form, "Change the labels", report)


def test_a_delivery_of_kitti_from_audit_to_deletion(app, real_data, dataset_name, tmp_path):
    root, page = real_data / "kitti-tracking", app.page
    options = {"sequences": [0, 12], "camera": True, "media_dir": tmp_path, "progress": False}
    dataset = import_kitti(root, dataset_name, results=root / "results/pointrcnn", **options)
    first_drive = dataset.match({"scene": "0000"})
    cars = first_drive.filter_labels("ground_truth", fo.ViewField("index").is_in([6, 7, 9]))
    dataset.delete_labels(ids=cars.values("ground_truth.detections.id", unwind=True), fields="ground_truth")
    delivered, schema = labels(dataset), set(dataset.get_field_schema(flat=True))
    app.open(dataset)

    # Audit, sort and filter.
    form = app.open_operator("Fixy: find mistakes")
    expect(form).to_contain_text("ground_truth")
    app.screenshot("kitti_compute_form")
    summary = app.submit(form, report="Scored")
    found = findings(dataset)
    assert f"{len(found)} findings" in summary
    app.cy("selector-Sort by").click()
    app.cy("selector-result-fixy_score").click()
    page.get_by_title("Ascending").click()
    shown = dataset.view()
    for field, value in (("fixy_issues", "missing_track"), ("scene", "0000")):
        first = first_tile_under(app, dataset, field, value)
        shown = shown.match({field: value})
        app.expect_samples(len(shown))
        assert first.fixy_score == shown.bounds("fixy_score")[1]

    # Running again takes the scene that was chosen, and keeps the sidebar's filters.
    app.submit(app.open_operator("Fixy: find mistakes"), report=f"in {len(first_drive)} samples of 1 scene")
    dataset.reload()
    app.expect_samples(len(shown))

    # Review, with the camera.
    app.submit(app.open_operator("Fixy: review findings"), "Open")
    panel, queued = Panel(app, "keyboard"), len(dataset.exists("fixy_queue_score"))
    app.expect_samples(queued)
    panel.choose("filter-kind", "missing track")
    panel.choose("filter-scene", "0000")
    panel.current()
    expect(panel["tile"].first).to_be_visible()
    app.screenshot("kitti_panel")
    picture = panel["camera"].evaluate("c => c.toDataURL()")
    panel["tile"].first.click()
    expect(panel["camera-caption"]).to_contain_text("camera")
    expect(panel["counts"]).to_contain_text("in the fix")
    assert panel["camera"].evaluate("c => c.toDataURL()") != picture
    confirmed = {panel.do("confirm") for _ in range(3)}
    expect(panel["progress"]).to_contain_text("3 of")

    # Apply, and audit again from the queue: the mended objects are missed no more.
    change_labels(app, panel, "Apply the fixes of 3", "Findings applied: 3")
    expect(panel["progress"]).to_contain_text("3 applied")
    mended = labels(dataset)
    assert len(mended) > len(delivered) and all(mended[name] == box for name, box in delivered.items())
    form = app.open_operator("Fixy: find mistakes")
    expect(form).to_contain_text("This replaces the findings")
    app.screenshot("kitti_rerun_form")
    assert f"in {len(first_drive)} samples" in app.submit(form, report="Scored")
    assert confirmed.isdisjoint(name for name, *_ in findings(dataset))

    # Tag and export.
    top = fixy.load_results(dataset).top(10)
    boxes = {box for finding in top for box in finding.boxes}
    for name in ("confirmed.csv", "confirmed.json"):
        form = app.open_operator("Fixy: tag for relabeling")
        app.submit(form, "Tag", f"Findings tagged: {len(top)}. Boxes tagged: {len(boxes)}.")
        form = app.open_operator("Fixy: export confirmed findings")
        form.get_by_role("textbox").last.fill(str(tmp_path / name))
        app.submit(form, "Export", "Wrote")
    rows = list(csv.DictReader((tmp_path / "confirmed.csv").open(encoding="utf-8-sig")))
    assert {(row["id"], row["fixed"]) for row in rows} == {(name, "True") for name in confirmed}
    assert len(json.loads((tmp_path / "confirmed.json").read_text())["findings"]) == 3

    # Revert, and delete the run from under its own queue, on the camera's slice.
    change_labels(app, panel, "Revert 3 applied fixes", "Findings reverted: 3")
    assert labels(dataset) == delivered
    app.open(dataset, view="fixy-queue", slice="camera")
    in_queue = dataset.exists("fixy_queue_score").values("group.id")
    app.expect_samples(len(dataset.select_groups(in_queue).select_group_slices("camera")))
    app.screenshot("kitti_camera_queue")
    form = app.open_operator("Fixy: delete results")
    form.get_by_role("combobox").last.click()
    page.get_by_text("Keep them for a later run").click()
    app.submit(form, "Delete")
    expect(app.cy("sidebar-field-fixy_score")).to_have_count(0)
    app.expect_samples(dataset._sample_collection.count_documents({}))  # with no view, it counts every slice
    app.open_panel("review")
    expect(page.locator('[data-fixy="no-run"]')).to_be_visible()
    dataset.reload()
    assert fixy.list_runs(dataset) == [] and labels(dataset) == delivered
    assert schema <= set(dataset.get_field_schema(flat=True))
    assert sum(map(len, filter(None, dataset.values("fixy_verdicts")))) == 3
    assert app.faults == []


def test_assertions_correction_selection_and_ranking(app, small_demo):
    dataset, page = small_demo, app.page
    app.open(dataset)

    # A refusal brings the form back as it was, with the user's text as text.
    markup = "<b>x</b> **y** [z](z)"
    form = app.open_operator("Fixy: find mistakes")
    form.get_by_text("Advanced").click()
    expect(form.get_by_text("(infer)").first).to_be_visible()
    form.get_by_placeholder("any", exact=True).fill("30")
    form.get_by_placeholder("0,0 50,-30 50,30").fill(markup)
    form.get_by_role("button", name="Execute").click()
    expect(form.get_by_role("alert").filter(has_text="Fixy could not run")).to_contain_text(markup)
    app.screenshot("refused_form")
    form.get_by_text("Advanced").click()
    form.get_by_placeholder("0,0 50,-30 50,30").fill("")
    expect(form).not_to_contain_text("Fixy could not run")
    app.submit(form, report="Scored")
    assert findings(dataset) and fixy.load_results(dataset).record.settings["max_range_m"] == 30

    form = app.open_operator("Fixy: run assertions")
    form.get_by_placeholder("any", exact=True).fill("0.3")
    app.submit(form, report="flicker")
    flagged = findings(dataset, "assertions")
    app.submit(app.open_operator("Fixy: run assertions"), report="flicker")
    assert findings(dataset, "assertions") == flagged != []

    written = app.submit(app.open_operator("Fixy: correct predictions"), report="Wrote predictions_corrected")
    form = app.open_operator("Fixy: correct predictions")
    form.get_by_label("Replace the earlier corrections").check()
    assert app.submit(form, report="Wrote") == written

    form = app.open_operator("Fixy: find mistakes")
    form.get_by_role("combobox").filter(has_text="Labels").click()
    page.get_by_role("option", name="Predictions").click()
    form.get_by_role("combobox").filter(has_text="(none)").click()
    page.get_by_role("option", name="assertions").click()
    app.submit(form, report="Scored")
    ranked = findings(dataset, "fixy_model")
    assert fixy.load_results(dataset, "fixy_model").layout.pred_fields == ("predictions",)
    assert not {box for *_, boxes in ranked for box in boxes} & {
        box for *_, boxes in flagged for box in boxes
    }
    app.open(dataset, view="fixy-model-queue")
    app.submit(app.open_operator("Fixy: find mistakes"), report="in 30 samples")
    assert findings(dataset, "fixy_model") == ranked != []

    form = app.open_operator("Fixy: select for labeling")
    form.get_by_role("spinbutton").fill("5")
    app.submit(form, report="Round 1 chose 5 samples")
    app.expect_samples(5)
    app.submit(app.open_operator("Fixy: select for labeling"), report="Round 2 chose 5 samples")
    dataset.reload()
    assert dataset.count_values("labeling_round") == {1: 5, 2: 5, None: 20}
    assert app.faults == []


def test_a_workspace_opens_on_its_run_and_a_later_sample_gets_a_tile(app, audited):
    fixy.run_assertions(audited, progress=False, **FIELDS)
    workspace = fixy.review.create_workspace(audited, "assertions")
    late = audited.first().copy(fields=["filepath", "ground_truth", *FIELDS.values()])
    audited.add_sample(late)
    app.open(audited, workspace=workspace)
    panel = Panel(app, "mouse")
    panel.choose("filter-kind", "flicker")
    panel.current()
    expect(panel["timeline"].locator(".lane").last.locator("i").first).to_be_visible()  # the box to fill in
    expect(app.cy("looker")).to_have_count(len(audited))
    expect(app.cy("looker-error-info")).to_have_count(0)
    audited.reload()
    assert late.assertions_thumbnail is not None
    assert app.faults == []
