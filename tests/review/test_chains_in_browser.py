"""Jobs one after another in Chromium, where one could lose or misstate what the one before did."""

import car_park
import fiftyone as fo
import pytest
from bson import ObjectId
from car_park import SHIFTED, boxes, edit, proposed_box, track
from playwright.sync_api import expect

import fiftyone_fixy as fixy
from app_driver import Panel
from fiftyone_fixy.review import create_workspace, load_review


def change_labels(app, choice, report):
    form = app.open_operator("Fixy: apply or revert proposed fixes")
    form.get_by_text(choice).click()
    form.get_by_role("checkbox").check()
    app.submit(form, "Change the labels", report)


def test_an_edited_fix_is_applied_reported_audited_and_reverted(app, lot):
    review, delivered, page = load_review(lot), boxes(lot), app.page
    moved = review.queue(1, kinds="bad_box")[0].finding
    edit(lot, proposed_box(lot, moved), dimensions=[6.0, 2.0, 2.0])
    app.open(lot, workspace=create_workspace(lot, thumbnails=False))
    panel = Panel(app, "keyboard")
    for kind in ("bad box", "missing track"):
        panel.choose("filter-kind", kind)
        panel.do("confirm")
    panel.choose("filter-kind", "any kind")
    expect(panel["progress"]).to_contain_text("2 of")

    change_labels(app, "Apply the fixes of 2", "Findings applied: 2")
    assert boxes(lot)[track(lot, SHIFTED)[8].label_id]["dimensions"] == [6, 2, 2]
    assert len(boxes(lot)) == len(delivered) + car_park.FRAMES

    # The report counts the vendor's boxes, and none of ours.
    panel["hand-off"].click()
    with page.expect_download() as download:
        page.locator('[data-fixy="report"]').click()
    report = app.context.new_page()
    report.set_content(download.value.path().read_text(encoding="utf-8"))
    report.screenshot(path=app.screenshots / "report_after_fixes.png", full_page=True)
    text = report.inner_text("body")
    assert f"{len(delivered):,} boxes" in text and "(not known)" not in text and "new id" not in text
    report.close()

    # The audit no longer finds them, and reverting brings them back as confirmed.
    app.submit(app.open_operator("Fixy: find mistakes"), report="Scored")
    change_labels(app, "Revert 2 applied fixes", "Findings reverted: 2")
    panel.choose("filter-verdict", "confirmed")
    expect(panel["row"]).to_have_count(2)
    expect(panel["progress"]).to_contain_text("100% confirmed")
    app.screenshot("confirmed_after_revert")
    assert boxes(lot).keys() == delivered.keys()
    assert app.faults == []


@pytest.mark.parametrize(("job", "button"), [("mend labels", "Mend"), ("correct predictions", "Execute")])
def test_the_vendors_field_is_refused_in_the_form(app, lot, job, button):
    app.open(lot)
    form = app.open_operator(f"Fixy: {job}")
    form.get_by_role("textbox").first.fill("ground_truth")
    expect(form).to_contain_text("“New field”")
    expect(form.get_by_role("button", name=button, exact=True)).to_be_disabled()
    expect(form).not_to_contain_text("Replace")


def test_a_cameras_slice_tags_the_frames_that_have_no_picture(app, grouped):
    findings = fixy.load_results(grouped).findings
    camera = next(name for name, media in grouped.group_media_types.items() if media == "image")
    group = ObjectId(grouped[findings[0].sample_id].group.id)
    grouped.delete_samples(grouped.select_group_slices(camera).match(fo.ViewField("group._id") == group))
    app.open(grouped, view="fixy-queue", slice=camera)
    form = app.open_operator("Fixy: tag for relabeling")
    form.get_by_role("spinbutton").first.fill("1000")
    every = {box for finding in findings for box in finding.boxes}
    app.submit(form, "Tag", f"Findings tagged: {len(findings)}. Boxes tagged: {len(every)}.")
    assert app.faults == []


def test_a_spot_check_of_every_object_shows_the_exact_rate(app, lot):
    check = fixy.start_spot_check(lot, 0.3)
    labelled = [drawn.finding.id for drawn in check.draw.objects if not drawn.unlabelled]
    for entry in check.entries():
        check.judge(entry, entry.finding.id in labelled[:3])
    app.open(lot, workspace=create_workspace(lot, thumbnails=False))
    panel = Panel(app, "mouse")
    panel["tab-spot-check"].click()
    expect(panel["decision"]).to_contain_text("Accept")
    expect(panel.root).to_contain_text(f"Exactly {3 / len(labelled):.1%} are faulty")
    expect(panel["go_on"]).to_have_count(0)
    app.screenshot("spot_check_exact")
    assert app.faults == []
