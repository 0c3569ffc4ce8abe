import json

import bson
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.records import from_record, to_record
from fiftyone_fixy.scene import BoxRef, Evidence, Finding, Proposal

numbers = st.floats(allow_nan=False, allow_infinity=False).map(np.float64)
texts = st.text(max_size=5) | st.sampled_from(["$x", "a.b", "<script>"])
vectors = st.tuples(numbers, numbers, numbers)
boxes = st.builds(BoxRef, texts, texts, texts)
proposals = st.builds(
    Proposal, st.just("add"), texts, texts, vectors, vectors, numbers, st.none() | boxes, st.none() | boxes
)
findings = st.builds(
    Finding,
    **dict.fromkeys(["id", "kind", "reason", "scene", "track", "label", "sample_id"], texts),
    **dict.fromkeys(["score", "priority", "yaw", "time_s"], numbers),
    location=vectors,
    dimensions=vectors,
    span_s=st.tuples(numbers, numbers),
    frames=st.just((np.int64(1), np.int64(5))),
    boxes=st.lists(boxes, max_size=2).map(tuple),
    evidence=st.lists(st.builds(Evidence, texts, st.none() | numbers, texts, numbers), max_size=2).map(tuple),
    proposals=st.lists(proposals, max_size=2).map(tuple),
)


@given(findings)
def test_a_finding_survives_bson_and_json(finding):
    record = bson.decode(bson.encode(to_record(finding)))
    assert from_record(json.loads(json.dumps(record, allow_nan=False))) == finding


def test_a_newer_record_is_refused():
    with pytest.raises(FixyError, match="Upgrade fiftyone-fixy"):
        from_record({"version": 99})
