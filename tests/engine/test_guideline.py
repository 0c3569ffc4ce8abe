import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from street import PERSON, Street, audit, findings, spoil

from fiftyone_fixy import FixyError
from fiftyone_fixy.checks.broken_rule import UNCOUNTED
from fiftyone_fixy.guideline import Practice, load_guideline
from fiftyone_fixy.witnesses.lidar.counting import count_points


def rules(text):
    return load_guideline({"path": "rules.yaml", "text": text})


def breaches(scene, text):
    return [finding for finding in findings(scene, guideline=rules(text)) if finding.kind == "broken_rule"]


def with_attributes(street, **value_of):
    """Each attribute is a function of a label's track and frame."""
    scene = street.scene()
    pairs = list(zip(scene.boxes.identity.tolist(), scene.boxes.frame.tolist(), strict=True))
    columns = {name: np.fromiter((of(*pair) for pair in pairs), object) for name, of in value_of.items()}
    return replace(scene, boxes=replace(scene.boxes, attributes=columns))


def test_the_documented_example_is_read():
    page = (Path(__file__).parents[2] / "docs" / "guideline.md").read_text()
    guideline = rules(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert guideline.min_points == [10, 5, 10]
    assert guideline.rules("Pedestrian").constant == {"class": 0, "size": 0.5}
    assert list(guideline.rules("car").attributes) == ["occluded", "parked"]
    assert guideline.allows("CYCLIST") and not guideline.allows("bus")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("range_m: 50\nmin_point: 10", "line 2: there is no rule 'min_point'. Did you mean 'min_points'"),
        ("classes:\n  car:\n    lenght: [3, 6]", "line 3: there is no rule 'lenght'"),
        ("classes:\n  car:\n    range_m: 9", "line 3: there is no rule 'range_m'"),
        ("range_m: 50\nrange_m: 60", "line 2: 'range_m' is there twice"),
        ("classes:\n  car:\n  Car:", "line 3: the class 'Car' is there twice"),
        ("range_m: 50 m", "line 1: expected a number"),
        ("range_m:\nmin_points: 3", "line 1: range_m has no value"),
        ("\nmin_points: 2.5", "line 2: min_points must be a whole number"),
        ("length: [6, 3]", "line 1: the least length must come first"),
        ("length: [3,5, 6]", "line 1: expected the least and most length"),
        ("length: [3, 6\nwidth: [1, 2]", "line 1: this is not YAML"),
        ("classes:\n\tcar:", "line 2: this is not YAML"),
        ("region: [[0, 0], [1, 1], [0, 1], [1, 0]]", "line 1: a region needs"),
        ("attributes:\n  colour: red", "line 2: expected the allowed values"),
        ("attributes: [$where]", "line 1: '$where' cannot name an attribute"),
        ("classes: car", "line 1: expected a list"),
        ("constant:\n  class:\n  sise: 0.1", "line 3: 'sise' cannot be kept constant. Did you mean 'size'"),
        ("classes: &all {<<: *all}", "line 1: a mapping is merged into itself"),
        ("version: 3", "Upgrade"),
        ("just words", "line 1: expected rules"),
        ("# nothing", "has no rules"),
    ],
)
def test_a_typo_is_refused_with_its_line(text, message):
    with pytest.raises(FixyError, match=re.escape(message)):
        rules(text)


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "rules.yaml").write_bytes("\ufeffclasses:\r\n  Fußgänger:\r\n".encode())
    assert load_guideline(tmp_path / "rules.yaml").allows("fußgänger")


def test_one_finding_for_each_object_and_rule():
    street = Street().park().add(30, 0, size=(7, 2.9, 1.5)).add(20, 12, label="tank").add(70, 0)
    scene = with_attributes(street, colour=lambda track, frame: {9: None, 1: "mauve"}.get(track, "red"))
    text = "range_m: 60\nattributes: {colour: [red]}\nclasses:\n  Car: {length: [3, 6], width: [1, 2.2]}"
    assert sorted(
        finding.reason.removeprefix("In frames 0-19 this ") for finding in breaches(scene, text)
    ) == [
        "car has a length of 7.00 m and a width of 2.90 m; "
        "the guideline asks for a length of 3 to 6 m and a width of 1 to 2.2 m.",
        "car has no colour; the guideline asks for colour to be one of red.",
        "car has the colour 'mauve'; the guideline asks for colour to be one of red.",
        "car is up to 70.0 m away; the guideline asks only for labels within 60 m.",
        "tank has the class 'tank'; the guideline allows only the classes Car.",
    ]


def test_values_match_as_written_and_as_yaml_reads_them():
    scene = with_attributes(Street().park(4), sign=lambda track, frame: ("no", False, "01", 2.0)[track % 4])
    assert not breaches(scene, "attributes: {sign: [no, 01, 2]}")


def test_what_stays_constant():
    street = Street().park().add(30, 0, edit=spoil(range(5, 8), by=[0, 0, 0, 0.3, 0, 0, 0]))
    street.add(20, 12, edit=spoil([4], label="van"))
    scene = with_attributes(street, load=lambda track, frame: frame * (0.2 if track == 1 else 0.01))
    found = {finding.frames: finding for finding in breaches(scene, "constant: {size: 0.1, class:, load: 1}")}
    assert set(found) == {(5, 7), (4, 4), (0, 19)}
    assert [proposal.dimensions[0] for proposal in found[5, 7].proposals] == [4.5] * 3
    assert found[4, 4].reason.endswith(
        "'van', but car elsewhere; the guideline asks for one class along a track."
    )
    assert not breaches(scene, "constant: {size: 0.3, load: 4}")


def test_stated_counts_serve_without_clouds_and_the_rest_are_counted_as_unchecked():
    scene = with_attributes(Street().park(), num_lidar_pts=lambda track, _: {1: 3, 2: None}.get(track, 50))
    result, _ = audit(scene, guideline=rules("min_points: 10"))
    (finding,) = result.findings
    assert finding.reason.endswith("has 3 points; the guideline asks for 10.")
    assert result.counts[UNCOUNTED] == 20


def test_points_are_counted_in_every_frame_and_sparse_objects_are_not_missed():
    street = Street().park().add(30, 0).add(20, 12, labelled=()).add(40, -12, labelled=())
    scene, reads = street.scene(), []
    centres = {(round(x), round(y)): (x, y, z) for x, y, z in scene.boxes.shape[:, :3]}

    def load(frame):
        reads.append(frame)
        few = {(30, 0): 3 if frame == 6 else 40, (40, -12): 5}
        spread = np.random.default_rng(frame).uniform(-0.5, 0.5, (40, 3))
        return np.vstack([centre + spread[: few.get(place, 40)] for place, centre in centres.items()])

    found = findings(replace(scene, load_points=load), 0.3, guideline=rules("min_points: 10"))
    assert sorted(reads) == list(range(20))
    reasons = [finding.reason for finding in found if finding.kind == "broken_rule"]
    assert reasons == ["In frame 6 this car has 3 points; the guideline asks for 10."]
    assert [round(finding.location[0]) for finding in found if finding.kind == "missing_track"] == [20]


def test_points_in_a_turned_box():
    points = np.array([[10, 1.9, 0], [10.4, 0, 0.7], [10.6, 0, 0], [10, 0, 0.8]])
    assert count_points(points, np.array([[10, 0, 0, 4, 1, 1.5, np.pi / 2]])).tolist() == [2]


def test_other_findings_keep_to_it():
    street = Street().park().add(20, 0, labelled=(), confidence=0.9).add(35, -3, labelled=(), confidence=0.9)
    street.add(14, 2, size=PERSON, label="person", labelled=(), confidence=0.9).add(
        15, -2, size=PERSON, label="person"
    )
    assert len(findings(street)) == 3
    found = findings(street, guideline=rules("range_m: 30\nclasses:\n  car: {length: [3, 4.3]}"))
    (missed,) = [finding for finding in found if finding.kind != "broken_rule"]
    assert round(missed.location[0]) == 20
    assert {proposal.dimensions[0] for proposal in missed.proposals} == {4.3}


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from(["no", "1.0", "a: b", "null", "Fußgänger"]))
def test_labels_keep_the_guideline_drafted_from_them(seed, name):
    random, street = np.random.default_rng(seed), Street(frames=8).park(4)
    street.add(*random.uniform(-70, 70, 2), label=name, edit=spoil([2], by=random.uniform(0, 0.3, 7)))
    scene = with_attributes(
        street, state=lambda track, frame: (name, "off")[track % 2], age=lambda _, n: n % 3.0
    )
    practice = Practice()
    practice.add(scene)
    guideline = rules(practice.as_yaml())
    assert guideline.attribute_names == ("age", "state")
    assert set(guideline.shared.constant) == {"class", "state", "size"}
    assert not breaches(scene, guideline.text)


def test_classes_may_be_listed_with_their_rules_and_borrow_another_s():
    guideline = rules(
        "attributes: [weight]\nconstant: [weight]\nclasses:\n"
        "- car: &car {length: [3, 6], min_points: 9}\n- van: {min_points: 4, <<: *car}\n- sign"
    )
    assert guideline.min_points == [9, 4, 0]
    assert guideline.rules("van").sides_m == {"length": (3, 6)}
