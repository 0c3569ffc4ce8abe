"""The whole loop in Chromium, by mouse and by keyboard, on a flat and on a grouped dataset."""

import csv
import re

import pytest
from playwright.sync_api import expect
from reviewed import SCENES, SCRIPT, tagged, users_data

from fiftyone_fixy.dataset.review.tags import samples_of
from fiftyone_fixy.review import create_workspace, load_review

KEYS = {
    "confirm": "c",
    "dismiss": "d",
    "skip": "s",
    "undo": "u",
    "open": "o",
    "track": "g",
    "forward": "ArrowRight",
    "back": "ArrowLeft",
}


class Panel:
    def __init__(self, app, hand, name="panel"):
        self.app, self.hand, self.root = app, hand, app.page.locator(f'[data-fixy="{name}"]')

    def __getitem__(self, name):
        return self.root.locator(f'[data-fixy="{name}"]')

    def current(self):
        """The id of the finding on show, once its picture is there and all is saved."""
        expect(self.root).to_have_attribute("data-saving", "0")
        expect(self.root.locator('[aria-busy="false"]')).to_be_visible()
        expect(self["detail"]).to_have_attribute("data-ready", "true")
        return self["detail"].get_attribute("data-id")

    def do(self, action):
        """Returns the finding that it was done to."""
        finding = self.current()
        if self.hand == "mouse":
            self[action].click()
        else:
            self.app.page.keyboard.press(KEYS[action])
        return finding

    def choose(self, name, text):
        option = self[name].locator("option").filter(has_text=re.compile(f"^{re.escape(text)}"))
        self[name].select_option(option.first.get_attribute("value"))


def verdicts(review):
    return {entry.finding.id: entry.verdict for entry in review.judged()}


@pytest.mark.parametrize("hand", ["mouse", "keyboard"])
@pytest.mark.parametrize("layout", ["drives", "grouped"])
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
    assert in_modal.do("confirm") == finding.id
    expect(app.cy("sidebar-entry-id")).to_have_text(findings[in_modal.current()].sample_id)
    assert verdicts(review) == {finding.id: "confirmed"}
    app.screenshot(f"review-modal-{layout}-{hand}")

    in_modal["hand-off"].click()
    with page.expect_download() as download:
        page.locator('[data-fixy="export-csv"]').click()
    with open(download.value.path(), newline="", encoding="utf-8") as file:
        assert [(row["id"], row["scene"]) for row in csv.DictReader(file)] == [(finding.id, "'=1+1")]
    expect(page.locator('[data-fixy="problem"]')).to_have_count(0)
    assert (app.errors, page.evaluate("window.hacked")) == ([], None)


def test_workspace_breakdown_a_second_auditor_and_fixes(app, drives, review):
    app.open(drives)
    app.open_operator("Fixy: review findings").get_by_role("button", name="Open").click()
    panel, findings = Panel(app, "keyboard"), {e.finding.id: e.finding for e in review.queue(None)}
    panel.current()
    expect(app.cy("entry-counts")).to_contain_text(str(len(drives.exists("fixy_queue_score"))))
    drives.reload()
    assert drives.app_config.color_scheme is None

    panel["tab-breakdown"].click()
    panel["breakdown"].get_by_text("wrong class").click()
    disputed = findings[panel.current()]
    assert disputed.kind == "wrong_class"
    review.dismiss(disputed)
    panel.do("confirm")
    expect(panel["problem"]).to_contain_text("disputed")
    panel.choose("filter-verdict", "disputed")
    assert panel.do("confirm") == disputed.id
    expect(panel["finished"]).to_be_visible()
    expect(panel.root).to_have_attribute("data-saving", "0")
    assert verdicts(review) == {disputed.id: "confirmed"}

    # Keys typed into a form are no verdicts, and the labels change only once that is agreed to.
    before = users_data(drives)
    panel["hand-off"].click()
    app.page.locator('[data-fixy="apply"]').click()
    form = app.cy("operators-prompt-modal")
    expect(form.get_by_role("button", name="Change the labels")).to_be_disabled()
    app.page.keyboard.press("u")
    form.get_by_role("checkbox").check()
    form.get_by_role("button", name="Change the labels").click()
    expect(app.page.get_by_text("Findings applied")).to_be_visible()
    assert users_data(drives) != before
    assert review.revert_proposals().done == [disputed]
    assert app.errors == []
