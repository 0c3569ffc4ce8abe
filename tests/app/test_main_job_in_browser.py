from playwright.sync_api import expect

import fiftyone_fixy as fixy

FIELDS = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}


def tagged(dataset):
    return set(dataset.match_tags("relabel").values("id"))


def test_audit_sort_filter_and_tag(app, small_demo):
    page, kind = app.page, "missing_track"
    # Frames that are not labelled yet lack nothing, so the filter has something to hide.
    small_demo.limit(3).clear_sample_field("ground_truth")
    app.open(small_demo)

    form = app.open_operator("Fixy: find mistakes")
    expect(form).to_contain_text("ground_truth")
    app.screenshot("compute_form")
    form.get_by_role("button", name="Execute").click()
    expect(page.get_by_text("Fixy has finished")).to_be_visible()
    small_demo.reload()
    results = fixy.load_results(small_demo)
    assert results.layout.pred_fields == ("predictions",)
    assert {name: getattr(results.layout, name) for name in FIELDS} == FIELDS
    expect(page.get_by_text(f"{len(results.findings)} findings")).to_be_visible()
    app.screenshot("summary")
    page.get_by_role("button", name="Done").click()
    shown = small_demo.match({"fixy_issues": kind})
    assert 0 < len(shown) < len(small_demo)

    page.get_by_text("Unsaved view").click()
    expect(page.get_by_text(results.queue_name, exact=True)).to_be_visible()
    page.locator("#menu- .MuiBackdrop-root").click()

    app.cy("selector-Sort by").click()
    app.cy("selector-result-fixy_score").click()
    page.get_by_title("Ascending").click()
    expect(page.get_by_title("Descending")).to_be_visible()

    app.cy("sidebar-field-arrow-enabled-fixy_issues").click()
    app.cy("selector-sidebar-search-fixy_issues").fill(kind)
    page.locator('[data-cy^="selector-results-container"]').get_by_text(kind).click()
    expect(app.cy("entry-counts")).to_contain_text(f"{len(shown)} ")

    form = app.open_operator("Fixy: tag for relabeling")
    expect(form).to_contain_text(kind)
    form.get_by_placeholder("all", exact=True).fill("1")
    app.screenshot("tag_form")
    form.get_by_role("button", name="Tag", exact=True).click()
    expect(page.get_by_text("Findings tagged: 1.")).to_be_visible()
    best = results.findings.where(kinds=kind)[0]
    assert tagged(small_demo) >= {box.sample_id for box in best.boxes}
    labels = small_demo.select_labels(tags="relabel").values("predictions.detections.id", unwind=True)
    assert set(labels) == {box.label_id for box in best.boxes}
    app.screenshot("tagged")
    page.get_by_role("button", name="Done").click()

    app.cy("looker").first.click()
    expect(app.cy("looker3d")).to_be_visible()
    page.wait_for_url("**id=*")
    first = small_demo[page.url.partition("id=")[2][:24]]
    assert first.fixy_score == shown.bounds("fixy_score")[1]
    assert not app.errors


def test_a_rerun_keeps_its_options_and_shows_errors_as_text(app, small_demo):
    fixy.compute_fixy(
        small_demo, max_range_m=30, class_map={"car": ["car", "truck"]}, progress=False, **FIELDS
    )
    before = fixy.load_results(small_demo).record
    app.open(small_demo)

    form = app.open_operator("Fixy: find mistakes")
    form.get_by_label("Keep the learned model").check()
    form.get_by_role("button", name="Execute").click()
    expect(app.page.get_by_text("Scored 0 boxes")).to_be_visible()
    assert fixy.load_results(small_demo).record.settings == before.settings
    app.page.get_by_role("button", name="Done").click()

    markup = "<b>x</b> **y** [z](z)"
    form = app.open_operator("Fixy: find mistakes")
    form.get_by_text("Advanced").click()
    form.get_by_placeholder("0,0 50,-30 50,30").fill(markup)
    form.get_by_role("button", name="Execute").click()
    expect(app.page.get_by_text("Fixy could not run")).to_be_visible()
    expect(app.page.get_by_text(markup)).to_be_visible()


def test_deleting_from_the_queue_asks_about_verdicts(app, small_demo):
    results = fixy.compute_fixy(small_demo, progress=False, **FIELDS)
    fixy.load_review(small_demo).dismiss(results.findings[0])
    app.open(small_demo, view="fixy-queue")
    assert len(results.queue) < len(small_demo)
    expect(app.cy("entry-counts")).to_contain_text(f"{len(results.queue)} samples")

    form = app.open_operator("Fixy: delete results")
    expect(form).to_contain_text("verdicts (1)")
    expect(form.get_by_role("button", name="Delete", exact=True)).to_be_disabled()
    app.screenshot("delete_form")
    form.get_by_role("combobox").last.click()
    app.page.get_by_text("Keep them for a later run").click()
    form.get_by_role("button", name="Delete", exact=True).click()

    expect(app.cy("sidebar-field-fixy_score")).to_have_count(0)
    expect(app.cy("entry-counts")).to_contain_text(f"{len(small_demo)} samples")
    small_demo.reload()
    assert fixy.list_runs(small_demo) == []
    assert len(small_demo.exists("fixy_verdicts.0")) == 1
