"""The whole loop in Chromium, by mouse and by keyboard, on a flat and on a grouped dataset."""

import csv
import re

import pytest
from playwright.sync_api import expect
from reviewed import CLASSES, SCENES, SCRIPT, audit, tagged, users_data

from app_driver import Panel
from fiftyone_fixy.dataset.review.extent import samples_of
from fiftyone_fixy.review import create_workspace, load_review


def verdicts(review):
    return {entry.finding.id: entry.verdict for entry in review.judged()}


@pytest.mark.parametrize(("layout", "hand"), [("drives", "mouse"), ("grouped", "keyboard")])
def test_the_whole_loop(app, request, layout, hand):
    drives = request.getfixturevalue(layout)
    review, before, page = load_review(drives), users_data(drives), app.page
    findings = {entry.finding.id: entry.finding for entry in review.queue(None)}
    app.open(drives, workspace=create_workspace(drives))
    panel = Panel(app, hand)

    # Verdicts move on by themselves, and undo comes back.
    given = {
        panel.do(action): status
        for action, status in [("confirm", "confirmed"), ("dismiss", "dismissed"), ("skip", "skipped")]
    }
    following = panel.current()
    assert verdicts(review) == given and len(given) == 3 and following not in given
    expect(panel["progress"]).to_have_text(f"2 of {len(findings)} reviewed · 50% confirmed · 1 skipped")
    assert tagged(drives)[0] == samples_of(findings[next(iter(given))])
    for finding_id in reversed(given):
        panel.do("undo")
        assert panel.current() == finding_id
    assert (verdicts(review), users_data(drives)) == ({}, before)

    panel.choose("order", "by score")
    assert findings[panel.current()].score == max(finding.score for finding in findings.values())

    # Names are text, in the filters too.
    panel.choose("filter-scene", SCENES[0])
    finding = findings[panel.current()]
    expect(panel["facts"]).to_contain_text(f"{finding.label} · {SCENES[0]}")
    expect(panel["row"]).to_have_count(min(sum(f.scene == SCENES[0] for f in findings.values()), 25))
    expect(panel["reason"]).to_have_text(finding.reason)
    expect(panel["filter-label"]).to_contain_text(SCRIPT)

    # The timeline steps the view.
    key_frame, drawing = (
        drives[finding.sample_id].timestamp * 10,
        panel["above"].evaluate("c => c.toDataURL()"),
    )
    step, action = (-1, "back") if key_frame > 15 else (1, "forward")
    panel.do(action)
    expect(panel["frame"]).to_have_text(f"frame {round(key_frame) + step}")
    assert panel["above"].evaluate("c => c.toDataURL()") != drawing

    # The track's view hides other findings' boxes, so opening one of those has to change the view first.
    panel.do("track")
    expect(app.cy("view-stage-container").first).to_contain_text("Select")
    expect(app.cy("entry-counts")).not_to_contain_text("60")
    panel.choose("filter-scene", SCENES[1])
    with page.expect_request(lambda sent: "setSelectedLabelsMutation" in (sent.post_data or "")) as selection:
        finding = findings[panel.do("open")]
    # A Python session that cannot read the selection reconnects, which closes the modal.
    selected = selection.value.post_data_json["variables"]["selectedLabels"]
    assert {label["type"] for label in selected} == {"default"}
    expect(app.cy("looker3d").locator("canvas")).to_be_visible()
    expect(app.cy("sidebar-entry-id")).to_have_text(finding.sample_id)
    expect(app.cy("looker3d")).to_have_attribute("data-cy-selected-label-count", re.compile("[1-9]"))

    # In the modal, the viewer follows the queue.
    in_modal = Panel(app, hand, "modal-panel")
    if hand == "mouse":  # while boxes are edited, C is the App's key for a new cuboid
        app.cy("annotate").click()
        expect(app.cy("sidebar-entry-id")).to_have_count(0)
        page.keyboard.press("c")
        app.cy("explore").click()
    assert in_modal.do("confirm") == finding.id
    expect(app.cy("sidebar-entry-id")).to_have_text(findings[in_modal.current()].sample_id)
    assert verdicts(review) == {finding.id: "confirmed"}
    app.screenshot(f"review-modal-{layout}-{hand}")

    in_modal["hand-off"].click()
    with page.expect_download() as download:
        page.locator('[data-fixy="export-csv"]').click()
    with open(download.value.path(), newline="", encoding="utf-8") as file:
        assert [(row["id"], row["scene"]) for row in csv.DictReader(file)] == [(finding.id, "'=1+1")]
    in_modal["hand-off"].click()
    with page.expect_download() as download:
        page.locator('[data-fixy="report"]').click()
    assert "data:image/" in download.value.path().read_text(encoding="utf-8")
    expect(page.locator('[data-fixy="problem"]')).to_have_count(0)
    assert (app.faults, page.evaluate("window.hacked")) == ([], None)


def test_two_auditors_a_lost_connection_and_another_run(app, drives, review):
    page, other = app.page, audit(drives, "other", key="other")
    app.open(drives)
    app.submit(app.open_operator("Fixy: review findings"), "Open")
    panel, findings = Panel(app, "keyboard"), {e.finding.id: e.finding for e in review.queue(None)}
    panel.current()
    app.expect_samples(len(drives.exists("fixy_queue_score")))
    drives.reload()
    assert drives.app_config.color_scheme is None
    panel["auditor"].fill("second")
    page.keyboard.press("Enter")

    # The other auditor's verdict arrives by itself, and a key that was on its way makes a dispute.
    panel["tab-breakdown"].click()
    panel["breakdown"].get_by_text("wrong class").click()
    disputed = findings[panel.current()]
    assert disputed.kind == "wrong_class"
    review.dismiss(disputed)
    expect(panel["said"]).to_have_text("first dismissed it")
    page.keyboard.press("n")
    page.keyboard.type(f"sure {SCRIPT}\n")  # keys typed into the note are no verdicts
    panel.do("confirm")
    expect(panel["problem"]).to_contain_text(f"The wrong class ({disputed.label}, {disputed.scene}")
    expect(panel["problem"]).to_contain_text(f"first dismissed it; second confirmed it (“sure {SCRIPT}”)")
    app.screenshot("dispute")
    panel.choose("filter-verdict", "disputed")
    panel.current()
    panel.choose("class", CLASSES[0])
    assert panel.do("confirm") == disputed.id
    expect(panel["finished"]).to_be_visible()
    expect(panel.root).to_have_attribute("data-saving", "0")
    expect(panel["problem"]).to_have_count(0)
    panel.choose("filter-verdict", "confirmed")
    assert panel.do("skip") == panel.current() == disputed.id
    (settled,) = review.entry(disputed).standing
    assert (settled.status, settled.auditor, settled.label) == ("confirmed", "second", CLASSES[0])

    # No verdict is taken without the evidence, which comes once the connection is back.
    panel.choose("filter-kind", "any kind")
    panel.choose("filter-verdict", "unreviewed")
    panel.current()
    page.route("**/operators/execute", lambda route: route.abort())
    panel["row"].filter(has_not_text="wrong class").last.click()  # one that has not been fetched
    expect(panel["detail"]).to_contain_text("Trying again")
    expect(panel["confirm"]).to_be_disabled()
    page.unroute("**/operators/execute")
    expect(panel["above"]).to_be_visible()
    expect(panel["confirm"]).to_be_enabled()

    # The panel follows the run that is chosen, and forms follow the panel.
    form = app.open_operator("Fixy: review findings")
    form.get_by_role("combobox").click()
    page.get_by_role("option", name=re.compile("^other")).click()
    app.submit(form, "Open")
    app.expect_samples(len(other.queue))
    expect(panel["run"].locator("option:checked")).to_have_text("other")
    dismissed = panel.do("dismiss")
    panel.current()
    assert verdicts(load_review(drives, "other"))[dismissed] == "dismissed"
    assert len(drives.exists("other_verdicts.0")) == 1
    form = app.open_operator("Fixy: delete results")
    expect(form).to_contain_text(f"its {len(other.findings)} findings")
    expect(form.get_by_role("button", name="Delete", exact=True)).to_be_disabled()
    form.get_by_role("combobox").last.click()
    page.get_by_text("Delete them too").click()
    app.submit(form, "Delete")
    app.expect_samples(len(drives))
    assert (app.faults, page.evaluate("window.hacked")) == ([], None)
