"""One model of options serves Python, stored runs, the command and the forms."""

import inspect
import json
import pickle
from dataclasses import fields

import numpy as np
import pytest

from fiftyone_fixy.cli.terminal import as_flag
from fiftyone_fixy.dataset.reading import Layout
from fiftyone_fixy.engine import Settings
from fiftyone_fixy.errors import FixyError, Job, Mention, Message, pass_option, worded
from fiftyone_fixy.options import AuditOptions

SQUARE = [[0, 0], [9, 0], [9, 9], [0, 9]]


def test_the_engine_and_the_reader_have_the_options_defaults():
    defaults = dict(AuditOptions())
    for field in (*fields(Settings), *fields(Layout)):
        if field.name in defaults and field.name != "label_field":
            assert defaults[field.name] == field.default, field.name


def test_pythons_signature_lists_every_option():
    from fiftyone_fixy import compute_fixy

    assert inspect.signature(compute_fixy).parameters.keys() > AuditOptions.model_fields.keys()


def test_values_survive_storage_and_text():
    options = AuditOptions(
        pred_field="a",
        region=np.array(SQUARE, np.float32),
        classes={"van", "car"},
        class_map={"Car": "car", "Big": ["van", "bus"]},
        prioritize="near",
        max_range_m=np.int64(40),
        num_workers=np.int64(2),
        use_lidar=np.False_,
        ignore_attr=None,
    )
    text = AuditOptions.as_text(json.loads(json.dumps(dict(options))))
    assert AuditOptions.from_text(text) == options
    assert options.classes == ("car", "van")


def test_empty_answers_mean_none_or_the_default():
    answers = {"pose_field": "", "pred_field": [""], "classes": [], "min_score": "", "in_world": "false"}
    options = AuditOptions.from_text(answers | {"spec": "default", "ignore_attr": ""})
    assert options == AuditOptions(pred_field=None, in_world=False, ignore_attr=None)


def test_a_map_region_is_corners_or_else_left_to_the_engine():
    assert AuditOptions.from_text({"map_region": "0,0 9,0 9,9 0,9"}).map_region == SQUARE
    assert AuditOptions.from_text({"map_region": "1,2.geojson"}).map_region == "1,2.geojson"


@pytest.mark.parametrize(
    "bad",
    [
        {"fps": 0},
        {"min_score": "high"},
        {"max_range_m": float("nan")},
        {"prioritize": ["far"]},
        {"region": [1, 2, 3]},
        {"pred_field": 3},
        {"num_workers": 1.5},
        {"relearn": True, "model": "m.json"},
    ],
)
def test_a_refusal_carries_its_option(bad):
    with pytest.raises(FixyError) as refusal:
        AuditOptions(**bad)
    assert all(f"<{name}>" in worded(refusal.value, lambda part: f"<{part.name}>") for name in bad)


def test_each_interface_words_a_message_and_leaves_the_users_text():
    inner = Message("'Pass fps=3' is odd. ", pass_option("use_lidar", False))
    error = FixyError(inner, ", or ", Mention("pose_field", None), " in ", Job("compute_fixy"))
    error = pickle.loads(pickle.dumps(error))  # as from a worker
    assert str(error) == "'Pass fps=3' is odd. Pass use_lidar=False, or pose_field=None in compute_fixy"
    assert worded(error, as_flag) == "'Pass fps=3' is odd. Pass --no-lidar, or --pose-field '' in fixy audit"
