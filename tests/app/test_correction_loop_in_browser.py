"""From a delivery's files to its redelivery, and correcting a box by hand, all in Chromium."""

import json
import re
import zipfile

import fiftyone as fo
import numpy as np
import pytest
from forms_driver import FIELDS
from playwright.sync_api import expect

import fiftyone_fixy as fixy
from app_driver import Panel


def pick(app, form, label, option):
    form.get_by_text(label, exact=True).locator("xpath=following::*[@role='combobox'][1]").click()
    app.page.get_by_role("option", name=option, exact=True).click()


def type_in(form, label, text):
    form.get_by_text(label, exact=True).locator("xpath=following::input[1]").fill(str(text))


def hand_off(app, panel, item):
    panel["hand-off"].click()
    app.page.locator(f'[data-fixy="{item}"]').click()
    return app.cy("operators-prompt-modal")


def drag(panel, view, grip, by):
    """Finds a grip by the cursor that it shows, scanning from an edge of the view towards its middle."""
    mouse, area = panel.app.page.mouse, panel[view].bounding_box()
    middle = np.array([area["x"] + area["width"] / 2, area["y"] + area["height"] / 2])
    for share in np.linspace(0.95, 0, 30):
        mouse.move(*(place := middle + share * np.multiply(grip, [area["width"], area["height"]]) / 2))
        if panel[view].evaluate("canvas => canvas.parentNode.style.cursor"):
            break
    mouse.down()
    mouse.move(*(place + by), steps=3)
    with panel.app.page.expect_response(lambda reply: '"touched"' in (reply.request.post_data or "")):
        mouse.up()
    panel.current()


def sizes(panel):
    return np.array([float(panel[name].input_value()) for name in ("length", "width", "height")])


def test_the_lyft_episode_from_import_to_redelivery(app, app_server, real_data, dataset_name, tmp_path):
    name, page = dataset_name, app.page
    app_server.stop()  # or it would reopen an earlier test's dataset, which is gone
    app_server.start()
    app.open_empty()
    form = app.open_operator("Fixy: import labels")
    pick(app, form, "Format", "supervisely")
    type_in(form, "Files", real_data / "lyft-supervisely")
    type_in(form, "Name of the new dataset", name)
    app.screenshot("lyft_import_form")
    app.submit(form, "Import", "Imported 45 frames")
    expect(page).to_have_url(re.compile(name))
    app.cy("looker").first.wait_for()
    app.submit(app.open_operator("Fixy: find mistakes"), report="Scored")
    app.submit(app.open_operator("Fixy: review findings"), "Open")
    dataset, panel = fo.load_dataset(name), Panel(app, "keyboard")
    delivered, review = dataset.count("ground_truth.detections"), fixy.load_review(dataset)
    findings = {entry.finding.id: entry.finding for entry in review.queue(None)}

    # One missed object is put right here, and another is left to the labellers.
    panel.choose("filter-kind", "missing track")
    mended = findings[panel.do("adjust")]
    before = sizes(panel)
    drag(panel, "side", (1, 0), (12, 0))
    expect(panel["adjusted"]).to_be_visible()
    assert (length := sizes(panel)[0]) > before[0]
    app.screenshot("lyft_adjusted")
    panel.do("apply-one")
    expect(panel["fixed"]).to_be_visible()
    page.keyboard.press("ArrowDown")
    left = findings[panel.do("confirm")]
    panel.current()
    dataset.reload()
    added = dataset.count("ground_truth.detections") - delivered
    lengths = np.array(
        [size[0] for frame in dataset.values("ground_truth.detections.dimensions") for size in frame]
    )
    assert (np.abs(lengths - length) < 0.006).sum() >= added > 1

    # The labellers keep that fix, miss the other object again, and lose six frames of a sound track.
    form = hand_off(app, panel, "export-labels")
    pick(app, form, "Format", "cvat")
    type_in(form, "Write to", tmp_path / "task.zip")
    pick(app, form, "Findings to mark for the labellers", "None")
    form.get_by_label("Include the point clouds").uncheck()
    app.submit(form, "Export", f"{delivered + added:,} boxes")
    zipfile.ZipFile(tmp_path / "task.zip").extractall(tmp_path / "edited")
    files = sorted((tmp_path / "edited").rglob("ann/*.json"))
    frames = [json.loads(file.read_text()) for file in files]
    nearest = min(
        frames[20]["figures"], key=lambda f: np.hypot(*(f["geometry"]["position"][a] for a in "xy"))
    )
    for file, frame in list(zip(files, frames, strict=True))[18:24]:
        frame["figures"] = [f for f in frame["figures"] if f["objectKey"] != nearest["objectKey"]]
        file.write_text(json.dumps(frame))

    form = hand_off(app, panel, "redeliver")
    type_in(form, "Files", tmp_path / "edited")
    assert "Delivery 2: 1 fixed" in app.submit(form, "Load", "newly broken")
    panel.choose("filter-kind", "any kind")
    panel.choose("filter-verdict", "fixed (1)")
    assert panel.current() == mended.id
    app.screenshot("lyft_fixed")
    panel.choose("filter-verdict", "still wrong")
    panel.current()
    panel["row"].filter(has=page.get_by_label("confirmed")).click()
    expect(panel["facts"]).to_contain_text(f"frames {left.frames[0]}")
    panel.choose("filter-verdict", "newly broken (1)")
    panel.current()
    expect(panel["outcome"]).to_have_text("newly broken")
    expect(panel["detail"].get_by_role("heading")).to_have_text("missing label")
    expect(panel["problem"]).to_have_count(0)
    assert app.faults == []


@pytest.fixture
def too_long(dataset_name, tmp_path):
    """An audited drive of 55 frames, and a view of its one track that is labelled 1.8 m too long."""
    dataset = fixy.make_demo(
        dataset_name, drives=1, frames=55, error_rate=0, media_dir=tmp_path, progress=False
    )
    cars = dataset.filter_labels("ground_truth", fo.ViewField("label") == "car")
    index = min(i for i, frames in cars.count_values("ground_truth.detections.index").items() if frames == 55)
    track = dataset.filter_labels("ground_truth", fo.ViewField("index") == index)
    sizes = np.array(track.values("ground_truth.detections.dimensions"))
    track.set_values("ground_truth.detections.dimensions", np.add(sizes, [1.8, 0, 0]).tolist())
    fixy.compute_fixy(dataset, progress=False, **FIELDS)
    return dataset, track


def test_a_long_track_is_put_right_in_one_frame(app, too_long):
    (dataset, track), page = too_long, app.page

    def stored():
        return np.array(track.values("ground_truth.detections.dimensions"))[:, 0]

    delivered, panel = stored(), Panel(app, "keyboard")
    app.open(dataset, workspace=fixy.review.create_workspace(dataset, thumbnails=False))
    panel.choose("filter-kind", "bad box")

    # Three actions: adjust, type the length, fix.
    finding = panel.do("adjust")
    panel["length"].fill("4,25")
    page.keyboard.press("Enter")
    panel.do("apply-one")
    expect(panel["fixed"]).to_be_visible()
    assert stored()[:, 0] == pytest.approx([4.25] * 55, abs=0.005)
    assert panel.do("revert") == finding
    expect(panel["fixed"]).to_have_count(0)
    assert panel.current() == finding and (stored() == delivered).all()

    # Nudges in a row are one step, and each drag is another.
    if not panel["adjust-bar"].is_visible():
        panel.do("adjust")
    start = sizes(panel)
    for key in ("w", "w", "w", "Shift+W"):
        page.keyboard.press(key)
    expect(panel["width"]).to_have_value(f"{start[1] + 0.1:.2f}")
    drag(panel, "side", (0, -1), (0, -10))
    assert sizes(panel)[2] > start[2] + 0.1
    panel.do("undo")
    expect(panel["height"]).to_have_value(f"{start[2]:.2f}")
    review = fixy.load_review(dataset)
    drag(panel, "above", (0, 0), (15, 0))
    (entry,) = review.judged("confirmed")
    assert None not in entry.adjustments[-1].location and entry.adjustments[-1].yaw is None
    panel["reset"].click()
    expect(panel["adjusted"]).to_have_count(0)

    # An object of the spot check is corrected in the same way.
    panel["tab-spot-check"].click()
    panel["threshold"].fill("20%")
    panel["start"].click()
    drawn = panel.do("adjust")
    panel["height"].fill("2.5")
    page.keyboard.press("Enter")
    expect(panel["adjusted"]).to_be_visible()
    panel.do("confirm")
    expect(panel["detail"]).not_to_have_attribute("data-id", drawn)
    (faulty,) = (entry for entry in review.judged("confirmed") if entry.finding.id == drawn)
    assert {round(fix.dimensions[2], 2) for fix in faulty.finding.proposals} == {2.5}

    # A redelivery from elsewhere ends it, in this tab too.
    other = dataset.clone(f"{dataset.name}-redelivered")
    other.delete_labels(ids=other.first().ground_truth.detections[0].id, fields="ground_truth")
    fixy.load_redelivery(dataset, other)
    expect(panel["start"]).to_have_text("Start a spot check")
    expect(panel["problem"]).to_have_count(0)
    assert app.faults == []


def test_the_suspect_is_picked_out_and_a_verdict_lands_during_an_edit(app, audited):
    audited.set_label_schemas(audited.generate_label_schemas(fields=["ground_truth"]))
    audited.activate_label_schemas(["ground_truth"])
    review, page = fixy.load_review(audited), app.page
    finding = next(
        e.finding for e in review.queue(None) if {b.field for b in e.finding.boxes} == {"ground_truth"}
    )
    box = finding.boxes[0]

    # The queue opens in its own order, whatever the grid was sorted by.
    app.open(audited)
    app.cy("selector-Sort by").click()
    app.cy("selector-result-fixy_score").click()
    app.open(audited, view="fixy-queue", id=finding.sample_id)
    suspect = page.locator('[data-fixy="suspect"]')
    expect(suspect.first).to_have_attribute("aria-current", "true")
    expect(suspect.filter(has_text=finding.reason)).to_have_count(1)
    expect(app.cy("looker3d")).to_have_attribute("data-cy-selected-label-count", re.compile("[1-9]"))
    expect(app.cy("selector-Sort by")).to_have_value("")
    app.screenshot("suspect_in_the_viewer")

    app.cy("annotate").click()
    app.cy(f"annotate-label-{box.label_id}").click()
    expect(app.cy("position3d-lx")).to_be_visible()
    review.confirm(finding)
    with page.expect_response(lambda reply: reply.request.method == "PATCH" and reply.ok):
        app.cy("position3d-lx").fill("5.5")
    for _ in range(10):  # that save dropped the tag, and one of the page's next checks puts it back
        page.wait_for_event("response", lambda reply: "keep_tags" in (reply.request.post_data or ""))
        edited = audited.select_labels(ids=box.label_id, fields="ground_truth")
        if (tags := edited.values("ground_truth.detections.tags")) == [[["relabel"]]]:
            break
    assert (tags, edited.values("ground_truth.detections.dimensions")[0][0][0]) == ([[["relabel"]]], 5.5)
