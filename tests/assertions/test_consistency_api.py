"""The examples of the Model Assertions talk."""

import pytest
from streams import check, edits, fired, from_pattern, patch

from fiftyone_fixy import FixyError
from fiftyone_fixy.assertions import Add, Drop, Outputs, consistency


def changes(reports):
    return {n: [(e.row, dict(e.values)) for e in edits(r)] for n, r in enumerate(reports) if edits(r)}


def test_the_table_of_identifiers():
    table = [(1, 1, "M", "Brown"), (1, 2, "M", "Black"), (1, 4, "F", "Brown"), (2, 5, "M", "Grey")]
    outputs = [
        Outputs(["face"], attributes={"person": [person], "gender": [gender], "hair": [hair]})
        for person, _, gender, hair in table
    ]
    reports = check(consistency("person", ["gender", "hair"], 2), outputs, times=[row[1] for row in table])
    assert [[hit.assertion for hit in r.hits] for r in reports] == [
        [],
        ["person_hair"],
        ["person_gender"],
        [],
    ]
    assert changes(reports) == {1: [(0, {"hair": "Brown"})], 2: [(0, {"gender": "M"})]}


def test_tv_news_faces_in_one_place_agree_on_who_they_are():
    def shot(host, guest):
        return Outputs(["face"] * 2, [patch(0.2), patch(0.6)], attributes={"name": [host, guest]})

    outputs = [shot("Ann", "Bo"), shot("Ann", "Bo"), shot("Ann", "Ann"), shot("Ann", "Bo"), shot("Ann", None)]
    reports = check(consistency("track", ["name"]), outputs, fps=1)
    assert fired(reports) == "..!.."
    assert changes(reports) == {2: [(1, {"name": "Bo"})]}


def ecg(rhythm):
    outputs = [Outputs([{"n": "normal", "A": "AF"}[mark]]) for mark in rhythm]
    return check(consistency("label", within_s=30), outputs, fps=0.1)


def test_ecg_must_not_go_to_fibrillation_and_back_within_30_seconds():
    reports = ecg("nnnnnAAnnnnn")
    assert [len(report.hits) for report in reports] == [0] * 5 + [1, 1] + [0] * 5
    assert changes(reports) == {5: [(0, {"label": "normal"})], 6: [(0, {"label": "normal"})]}


@pytest.mark.parametrize("rhythm", ["nnnnAAAAnnnn", "nnnnnnAAAAAA", "Annnn"])
def test_ecg_may_change_and_stay_changed(rhythm):
    assert "!" not in fired(ecg(rhythm))


def test_a_wavering_classifier_is_corrected_toward_the_usual_state_only():
    assert changes(ecg("nnnnAnAnnnn")) == {4: [(0, {"label": "normal"})], 6: [(0, {"label": "normal"})]}


def test_a_tie_is_flagged_and_left_alone():
    reports = check(consistency("track", "label"), [Outputs([name], [patch(0.2)]) for name in ("cat", "dog")])
    assert fired(reports) == "!!"
    assert changes(reports) == {}


def test_detections_change_state_at_most_once():
    reports = check(consistency("track", within_s=0.25), from_pattern("####.####........#..."))
    assert fired(reports) == "....!............!..."
    assert isinstance(edits(reports[4])[0], Add)
    assert edits(reports[17]) == [Drop(0)]


def test_an_identifier_may_be_a_function():
    def side(frame):
        return frame.output.box[:, 0] > 0.5

    outputs = [Outputs(labels, [patch(0.1), patch(0.8)]) for labels in (["a", "b"], ["a", "a"], ["a", "b"])]
    reports = check(consistency(side, ["label"]), outputs)
    assert [(hit.assertion, hit.rows) for r in reports for hit in r.hits] == [("side_label", [1])]


@pytest.mark.parametrize(
    "arguments", [{}, {"within_s": -1}, {"within_s": "30"}, {"attributes": "a", "vote_s": None}]
)
def test_senseless_arguments_are_refused(arguments):
    with pytest.raises(FixyError):
        consistency("label", **arguments)
