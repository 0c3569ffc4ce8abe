"""Values land on the labels that they were meant for, whatever happened to the list since it was read."""

from datetime import datetime
from unittest.mock import patch

import numpy as np
import pymongo
import pytest
from bson import ObjectId
from hypothesis import given
from hypothesis import strategies as st

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset import updates
from fiftyone_fixy.dataset.updates import LabelValues, Update, write_updates

IDS = [ObjectId(f"{n:024x}") for n in range(8)]


@pytest.fixture(scope="module")
def collection(database):
    with pymongo.MongoClient(database) as client:
        yield client.keyed_updates.samples
        client.drop_database("keyed_updates")


def label_values(path, lists, is_list=True):
    """From each document's pairs of a label's id and its values."""
    rows = [(number, *entry) for number, entries in enumerate(lists) for entry in entries]
    columns = {name: [values[name] for _, _, values in rows] for _, _, first in rows[:1] for name in first}
    return LabelValues(
        path, is_list, np.array([row[0] for row in rows], int), [row[1] for row in rows], columns
    )


def after(collection, document, labels=None, single=None, values=None, last_modified_at=None):
    sample_id = collection.insert_one(document).inserted_id
    fields = [label_values(path, [entries]) for path, entries in (labels or {}).items()]
    fields += [label_values(path, [[entry]], is_list=False) for path, entry in (single or {}).items()]
    skipped = write_updates(collection, [Update(sample_id, values or {}, last_modified_at)], fields)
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

    entries = [(label_id, own | {"old": None}) for label_id, own in values.items()]

    document, _ = after(collection, {"boxes": stored}, labels={"boxes": entries})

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
    ids = collection.insert_many([{}, {}, {"big": "x" * 15_000_000}, {}]).inserted_ids
    with pytest.raises(FixyError, match=str(ids[2])):
        write_updates(collection, [Update(sample_id, {"more": "x" * 3_000_000}) for sample_id in ids])


@pytest.mark.parametrize("size", [4_000_000, 4_194_150, 4_195_000, 9_000_000])
def test_values_that_outgrow_one_command_are_all_written(collection, size):
    ids = collection.insert_many([{} for _ in range(4)]).inserted_ids
    assert write_updates(collection, [Update(sample_id, {"text": "x" * size}) for sample_id in ids]) == 0
    assert collection.delete_many({"_id": {"$in": ids}, "text": {"$type": "string"}}).deleted_count == 4


@given(
    lists=st.lists(st.none() | st.lists(st.sampled_from(IDS[:4]), max_size=5), min_size=1, max_size=6),
    rows_a_command=st.sampled_from([1, 7, 100]),
)
def test_documents_written_together_get_only_their_own_values(collection, lists, rows_a_command):
    """Also where clones share label ids, a field is empty, and two fields have one parent."""

    def document(ids, scores=()):
        boxes = [
            {"_id": label_id, **({"score": scores[n]} if scores else {})}
            for n, label_id in enumerate(ids or ())
        ]
        return {"both": {"a": {"boxes": boxes}, "b": {"boxes": boxes}, "note": 1}} if ids is not None else {}

    sample_ids = collection.insert_many(map(document, lists)).inserted_ids
    scores = [[10 * number + n for n in range(len(ids or ()))] for number, ids in enumerate(lists)]
    entries = [
        [(label_id, {"score": score}) for label_id, score in zip(ids or (), own, strict=True)]
        for ids, own in zip(lists, scores, strict=True)
    ]
    fields = [label_values(path, entries) for path in ("both.a.boxes", "both.b.boxes")]

    with patch.object(updates, "_ROWS_A_COMMAND", rows_a_command):
        skipped = write_updates(collection, [Update(i, {"n": n}) for n, i in enumerate(sample_ids)], fields)

    assert skipped == 0
    assert [collection.find_one(i, {"_id": False, "last_modified_at": False}) for i in sample_ids] == [
        document(ids, own) | {"n": n} for n, (ids, own) in enumerate(zip(lists, scores, strict=True))
    ]
