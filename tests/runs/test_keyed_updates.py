"""Values land on the labels that they were meant for, whatever happened to the list since it was read."""

from datetime import datetime

import pymongo
import pytest
from bson import ObjectId
from hypothesis import given
from hypothesis import strategies as st

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset.updates import keyed_update, write_updates

IDS = [ObjectId(f"{n:024x}") for n in range(8)]


@pytest.fixture(scope="module")
def collection(database):
    with pymongo.MongoClient(database) as client:
        yield client.keyed_updates.samples
        client.drop_database("keyed_updates")


def after(collection, document, **update):
    sample_id = collection.insert_one(document).inserted_id
    skipped = write_updates(collection, [keyed_update(sample_id, **update)])
    return collection.find_one(sample_id), skipped


@given(
    read=st.lists(st.sampled_from(IDS), unique=True, min_size=1),
    now=st.lists(st.sampled_from(IDS), unique=True),
    text=st.sampled_from(["plain", "$label", "$$ROOT", ""]),
)
def test_boxes_added_deleted_or_reordered_since_reading_get_only_their_own_values(
    collection, read, now, text
):
    stored = [{"_id": label_id, "label": "car", "old": 1} for label_id in now]
    values = {label_id: {"score": n / 10, "text": text} for n, label_id in enumerate(read)}

    document, _ = after(collection, {"boxes": stored}, labels={"boxes": list(values.items())}, clear=["old"])

    assert document["boxes"] == [
        {"_id": box["_id"], "label": "car", **values[box["_id"]]} if box["_id"] in values else box
        for box in stored
    ]


@given(st.lists(st.sampled_from(IDS[:3]), min_size=1, max_size=8))
def test_copies_that_share_an_id_each_get_their_own_value(collection, ids):
    stored = [{"_id": IDS[7]}, *({"_id": label_id} for label_id in ids)]
    entries = [(label_id, {"score": n}) for n, label_id in enumerate(ids)]

    document, _ = after(collection, {"boxes": stored}, labels={"boxes": entries})

    assert [box.get("score") for box in document["boxes"]] == [None, *range(len(ids))]
    assert [box["_id"] for box in document["boxes"]] == [IDS[7], *ids]


def test_a_field_that_became_none_stays_none(collection):
    document, skipped = after(
        collection, {"field": None}, labels={"field.detections": [(IDS[0], {"score": 1})]}
    )
    assert (document["field"], skipped) == (None, 1)


def test_a_sample_edited_since_reading_is_left_alone(collection):
    before = {"last_modified_at": datetime(2026, 1, 2)}
    document, skipped = after(collection, before, values={"score": 1}, last_modified_at=datetime(2026, 1, 1))
    assert (document, skipped) == (before, 1)


def test_single_labels_and_sample_values(collection):
    document, skipped = after(
        collection,
        {"weather": {"_id": IDS[0], "label": "rain"}, "stale": 1},
        single={"weather": (IDS[0], {"reason": "$x"})},
        values={"stale": None, "issues": ["$x"]},
    )
    assert document["weather"] == {"_id": IDS[0], "label": "rain", "reason": "$x"}
    assert (document["issues"], "stale" in document, skipped) == (["$x"], False, 0)


def test_a_sample_that_would_outgrow_the_database_is_named(collection):
    sample_id = collection.insert_one({"big": "x" * 15_000_000}).inserted_id
    with pytest.raises(FixyError, match=str(sample_id)):
        write_updates(collection, [keyed_update(sample_id, values={"more": "x" * 3_000_000})])
