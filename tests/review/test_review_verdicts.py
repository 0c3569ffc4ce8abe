import random
from concurrent.futures import ThreadPoolExecutor

import fiftyone as fo
import pytest
from pymongo.collection import Collection
from reviewed import audit, first, tagged, users_data

from fiftyone_fixy import FixyError, delete_results
from fiftyone_fixy.dataset.review.extent import samples_of
from fiftyone_fixy.review import create_workspace, load_review, tag_for_relabeling


def targets(findings):
    boxes = {box.label_id for finding in findings for box in finding.boxes}
    return {sample for finding in findings for sample in samples_of(finding)}, boxes


def test_confirming_tags_samples_and_boxes_and_undo_restores_them(drives, review):
    before, entry = users_data(drives), first(review, "missing_track")
    in_memory = drives[entry.finding.sample_id]
    review.confirm(entry)
    assert tagged(drives) == targets([entry.finding])
    assert in_memory.tags == ["relabel"]
    review.undo()
    assert users_data(drives) == before
    assert review.judged() == []


def test_undo_leaves_a_tag_that_was_there_before(drives, review):
    finding = first(review, "wrong_class").finding
    drives.select(finding.sample_id).tag_samples("relabel")
    drives.select_labels(ids=[finding.boxes[0].label_id]).tag_labels("relabel")
    review.confirm(finding)
    review.undo()
    assert tagged(drives) == ({finding.sample_id}, {finding.boxes[0].label_id})


def test_undo_leaves_a_tag_that_was_since_given_for_good(drives, review):
    review.confirm(review.queue(1)[0])
    findings = tag_for_relabeling(drives, top=1)
    review.undo()
    assert tagged(drives) == targets(findings)


@pytest.mark.slow
def test_tags_always_equal_the_confirmed_findings_whatever_the_order(drives, review):
    rng, before = random.Random(0), users_data(drives)
    findings, given = [entry.finding for entry in review.queue(5)], []
    for _ in range(30):
        if given and rng.random() < 0.35:
            review.undo(given.pop(rng.randrange(len(given))))
        else:
            given.append(
                rng.choice([review.confirm] * 2 + [review.dismiss, review.skip])(rng.choice(findings))
            )
        assert tagged(drives) == targets([entry.finding for entry in review.judged() if entry.confirmations])
    for verdict in given:
        review.undo(verdict)
    assert users_data(drives) == before


def test_a_change_of_mind_replaces_the_verdict_and_undo_brings_it_back(drives, review):
    entry = review.queue(1)[0]
    review.confirm(entry)
    review.dismiss(entry)
    assert (review.entry(entry).verdict, tagged(drives)) == ("dismissed", (set(), set()))
    review.undo()
    assert (review.entry(entry).verdict, tagged(drives)) == ("confirmed", targets([entry.finding]))


def test_two_auditors_at_once_lose_nothing(drives, review):
    auditors = [review, load_review(drives, auditor="second")]
    entries, before = review.queue(8), users_data(drives)

    def work(number):
        return [auditors[number].confirm(entry) for entry in entries[number::2] + entries[:2]]

    with ThreadPoolExecutor(2) as pool:
        verdicts = [verdict for given in pool.map(work, range(2)) for verdict in given]
    assert {v.id for entry in review.judged() for v in entry.verdicts} == {v.id for v in verdicts}
    assert tagged(drives) == targets([entry.finding for entry in entries])
    for verdict in verdicts:
        review.undo(verdict)
    assert users_data(drives) == before


def test_auditors_who_disagree_unawares_leave_it_disputed_until_one_sees_both(drives, review):
    other, entry = load_review(drives, auditor="second"), review.queue(1)[0]
    review.confirm(entry)
    other.dismiss(entry)
    (disputed,) = review.queue(verdicts="disputed")
    assert {verdict.auditor for verdict in disputed.standing} == {"first", "second"}
    assert review.to_relabel() == []
    other.dismiss(disputed)
    assert (review.entry(entry).verdict, tagged(drives)) == ("dismissed", (set(), set()))


def test_a_skip_never_overrides_another_auditors_decision(drives, review):
    entry = review.queue(1)[0]
    review.confirm(entry)
    load_review(drives).skip(entry)
    assert review.entry(entry).verdict == "confirmed"


def before_tagging(monkeypatch, act):
    """Calls `act` once, between the reading of the tags and their writing."""
    write, pending = Collection.bulk_write, [act]

    def interrupted(collection, updates, **options):
        if pending and "fixy_tagged" in repr(updates):
            pending.pop()()
        return write(collection, updates, **options)

    monkeypatch.setattr(Collection, "bulk_write", interrupted)


def test_an_edit_between_reading_and_tagging_is_kept(drives, review, monkeypatch):
    finding = first(review, "wrong_class").finding

    def edit():
        sample = drives[finding.sample_id]
        boxes = sample.ground_truth.detections
        next(box for box in boxes if box.id == finding.boxes[0].label_id).tags.append("mine")
        sample.ground_truth.detections = [fo.Detection(label="new"), *boxes]
        sample.save()

    before_tagging(monkeypatch, edit)
    review.confirm(finding)
    assert drives.count_values("ground_truth.detections.label")["new"] == 1
    assert tagged(drives) == targets([finding])
    assert tagged(drives, "mine") == (set(), {finding.boxes[0].label_id})


def test_a_tag_that_an_edit_overwrote_is_put_back(drives, review):
    finding = first(review, "wrong_class").finding
    review.confirm(finding)
    drives.select_labels(ids=[finding.boxes[0].label_id]).untag_labels("relabel")
    assert [review.restore_tags([finding.sample_id]) for _ in range(2)] == [1, 0]
    assert tagged(drives) == targets([finding])


def test_a_verdict_sent_again_after_a_failure_is_stored_once_and_tags(drives, review, monkeypatch):
    entry = review.queue(1)[0]
    before_tagging(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        review.decide(entry, "confirmed", id="same")
    review.decide(entry, "confirmed", id="same", known=[])
    assert [verdict.id for verdict in review.entry(entry).verdicts] == ["same"]
    assert tagged(drives) == targets([entry.finding])


def test_progress_counts_reviewed_and_the_share_confirmed(review):
    entries = review.queue(None)
    for entry, decide in zip(entries, [review.confirm] * 3 + [review.dismiss, review.skip], strict=False):
        decide(entry)
    progress = review.progress()
    assert (progress.total, progress.reviewed, progress.skipped) == (len(entries), 4, 1)
    assert progress.share_confirmed == 0.75


def statuses(review):
    return sorted((e.finding.kind, e.finding.scene, e.verdict, e.still_found) for e in review.judged())


def judge_some(review):
    for number, entry in enumerate(review.queue(6)):
        (review.dismiss if number % 3 == 0 else review.confirm)(entry)
    return statuses(review)


@pytest.mark.slow
def test_verdicts_survive_a_rerun_and_a_deleted_run_that_keeps_them(drives, review):
    before = judge_some(review)
    audit(drives)
    assert statuses(review) == before
    with pytest.raises(FixyError, match="verdict"):
        delete_results(drives)
    delete_results(drives, verdicts="keep")
    audit(drives)
    assert statuses(load_review(drives)) == before


def test_a_dismissal_does_not_hide_a_box_that_was_redrawn_badly_since(drives, review):
    dismissed = first(review, "bad_box").finding
    review.dismiss(dismissed)
    for sample_id, field, label_id in dismissed.boxes:
        sample = drives[sample_id]
        box = next(box for box in sample[field].detections if box.id == label_id)
        box.dimensions[2] *= 1.8
        sample.save()
    audit(drives)
    entries = load_review(drives).queue(None, verdicts=None, kinds="bad_box")
    assert [e.verdict for e in entries if set(e.finding.boxes) & set(dismissed.boxes)] == ["unreviewed"]


@pytest.mark.slow
@pytest.mark.parametrize("key", ["fixy", "second"])
def test_verdicts_follow_their_mistakes_to_a_new_detector(audited_drives, drives, review, key):
    def mistake(finding):
        return next((error for error in audited_drives[1] if error.shown_by(finding)), None)

    entries = [entry for entry in review.queue(None) if mistake(entry.finding)]
    for entry in entries:
        (review.confirm if audited_drives[1].index(mistake(entry.finding)) % 2 else review.dismiss)(entry)
    said = {(mistake(e.finding), e.finding.kind): e.verdict for e in review.judged()}
    if key == "fixy":
        drives.clear_sample_field("predictions")
        drives._sample_collection.update_many({}, [{"$set": {"predictions": "$other"}}])
    audit(drives, "predictions" if key == "fixy" else "other", key=key)
    # A faint finding may be a stray piece of a mistake, in frames that nobody judged.
    after = [e for e in load_review(drives, key).queue(None, verdicts=None) if e.finding.score > 0.2]
    expected = [said.get((mistake(entry.finding), entry.finding.kind), "unreviewed") for entry in after]
    assert [entry.verdict for entry in after] == expected
    assert {"missing_track", "wrong_class"} <= {e.finding.kind for e in after if e.verdict != "unreviewed"}


def test_verdicts_and_their_undo_survive_clones_and_export(drives, review, dataset_name, tmp_path):
    before = judge_some(review)
    drives.export(str(tmp_path), fo.types.FiftyOneDataset, export_media=False, progress=False)
    copies = [
        drives.clone(f"{dataset_name}-clone"),
        drives.exists("scene").clone(f"{dataset_name}-view"),
        fo.Dataset.from_dir(
            str(tmp_path), fo.types.FiftyOneDataset, name=f"{dataset_name}-import", progress=False
        ),
    ]
    for copy in copies:
        again = load_review(copy)
        assert statuses(again) == before
        for entry in again.judged():
            again.undo(entry.verdicts[0])
        assert tagged(copy) == (set(), set())
    assert statuses(review) == before


def test_deleting_the_run_and_its_verdicts_leaves_no_field_index_or_workspace(drives, review):
    review.dismiss(review.queue(1, scenes="=1+1", labels=["$x", "=1+1"])[0])
    create_workspace(drives)
    delete_results(drives, verdicts="delete")
    left = [*drives.get_field_schema(flat=True), *drives._sample_collection.index_information()]
    assert [name for name in left + drives.list_workspaces() if "fixy" in name] == []


def test_refusals_name_the_cause_and_write_nothing(drives, review):
    entry, before = first(review, "wrong_class"), users_data(drives)
    field = drives.get_field("ground_truth")
    field.read_only = True
    field.save()
    with pytest.raises(FixyError, match="'ground_truth' is read-only"):
        review.confirm(entry)
    with pytest.raises(FixyError, match="No verdict was given"):
        review.undo()
    with pytest.raises(FixyError, match="not a str"):
        review.confirm("an id")
    with pytest.raises(FixyError, match="no Fixy run"):
        load_review(drives, "absent")
    assert (review.judged(), users_data(drives)) == ([], before)


def test_a_users_field_of_the_same_name_is_not_overwritten(drives, review):
    drives.add_sample_field("fixy_verdicts", fo.StringField)
    with pytest.raises(FixyError, match="would overwrite your field 'fixy_verdicts'"):
        review.dismiss(review.queue(1)[0])


def test_a_verdict_from_a_newer_release_is_refused(drives, review):
    review.dismiss(review.queue(1)[0])
    drives._sample_collection.update_many(
        {"fixy_verdicts.status": "dismissed"}, {"$set": {"fixy_verdicts.0.version": 99}}
    )
    with pytest.raises(FixyError, match="newer fiftyone-fixy"):
        load_review(drives).queue()
