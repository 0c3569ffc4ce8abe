"""The fields that reviewing adds to a dataset. Runs never touch them."""

from typing import Any, NamedTuple

import fiftyone as fo
import fiftyone.core.odm as foo
from pymongo import IndexModel

from ...errors import FixyError
from ..fields import MARK
from ..runs import refresh


class ReviewFields(NamedTuple):
    verdicts: str
    tagged: str
    applied: str


_DESCRIPTIONS = ReviewFields(
    verdicts="Auditors' verdicts on the findings that were plainest here",
    tagged="The tags that verdicts added here, so that undo removes no others",
    applied="Proposed fixes that were applied here, with what they replaced",
)


def review_fields(key: str) -> ReviewFields:
    return ReviewFields(*(f"{key}_{name}" for name in ReviewFields._fields))


def workspace_name(key: str) -> str:
    return f"{key}-review"  # the App garbles a space when it puts the name in its address


def thumbnail_field(key: str) -> str:
    return f"{key}_thumbnail"


def _mark(key: str, name: str) -> dict[str, Any]:
    """A field's `info`. A copy of the field keeps it under another name, and is then the user's."""
    return {MARK: {"review": key, "name": name}}


def stored_schema(dataset: fo.Dataset) -> dict[str, dict[str, Any]]:
    """The top-level fields as the database has them now, whichever process declared them."""
    wanted = ["sample_fields.name", "sample_fields.info"]
    document = dataset._sample_collection.database.datasets.find_one({"_id": dataset._doc.id}, wanted)
    return {field["name"]: field.get("info") or {} for field in document["sample_fields"]}


def reviewed_keys(dataset: fo.Dataset) -> list[str]:
    """The keys that have review fields, whether or not their runs still exist."""
    schema = stored_schema(dataset)
    keys = [name.removesuffix("_verdicts") for name in schema if name.endswith("_verdicts")]
    return [key for key in keys if _is_ours(schema, key, review_fields(key).verdicts)]


def declare(dataset: fo.Dataset, key: str) -> None:
    lists = {
        name: {"ftype": fo.ListField, "subfield": fo.DictField, "description": text}
        for name, text in zip(review_fields(key), _DESCRIPTIONS, strict=True)
    }
    if add_fields(dataset, key, lists):
        names = review_fields(key)
        ensure_indexes(dataset, [f"{names.verdicts}.id", f"{names.applied}.verdict"])


def add_fields(dataset: fo.Dataset, key: str, options: dict[str, dict[str, Any]]) -> bool:
    """Declares those that are missing, and says whether any was.

    Each is one atomic update: `add_sample_field` can lose a field while another thread reloads the
    dataset, as the App's server does at every request.
    """
    schema = stored_schema(dataset)
    for name in options.keys() & schema.keys():
        if not _is_ours(schema, key, name):
            raise FixyError(f"Reviewing {key!r} would overwrite your field {name!r}. Rename that field")
    missing = [name for name in options if name not in schema]
    for name in missing:
        field = foo.create_field(name, info=_mark(key, name), **options[name])
        document = foo.SampleFieldDocument.from_field(field).to_dict()
        dataset._sample_collection.database.datasets.update_one(
            {"_id": dataset._doc.id, "sample_fields.name": {"$ne": name}},
            {"$push": {"sample_fields": document}},
        )
    if missing or not all(map(dataset.has_sample_field, options)):
        refresh(dataset)
    return bool(missing)


def ensure_indexes(dataset: fo.Dataset, paths: list[str]) -> None:
    """Sparse, so that they cost nothing on the samples that hold no record."""
    collection = dataset._sample_collection
    indexed = {index["key"][0][0] for index in collection.index_information().values()}
    if missing := [IndexModel(path, sparse=True) for path in paths if path not in indexed]:
        collection.create_indexes(missing)


def check_writable(dataset: fo.Dataset, paths: list[str]) -> None:
    for path in paths:
        if (field := dataset.get_field(path)) is not None and field.read_only:
            raise FixyError(
                f"The field {path!r} is read-only, and this would change it. "
                f"Set read_only to False on dataset.get_field({path!r}) and save it, or work on a clone"
            )


def count_verdicts(dataset: fo.Dataset, key: str) -> int:
    dataset, field = dataset._root_dataset, review_fields(key).verdicts
    if key not in reviewed_keys(dataset):
        return 0
    hosts = dataset._sample_collection.find({f"{field}.id": {"$gt": ""}}, [f"{field}.id"])
    return sum(len(host[field]) for host in hosts)


def delete_review(dataset: fo.Dataset, key: str) -> None:
    """Removes the verdicts, thumbnails and workspace of a key. Tags and applied fixes stay."""
    dataset = refresh(dataset._root_dataset)
    schema = stored_schema(dataset)
    if ours := [name for name in (*review_fields(key), thumbnail_field(key)) if _is_ours(schema, key, name)]:
        dataset.delete_sample_fields(ours)
    name = workspace_name(key)
    if dataset.has_workspace(name) and '"review"' in dataset.load_workspace(name).to_json():
        dataset.delete_workspace(name)


def _is_ours(schema: dict[str, dict[str, Any]], key: str, name: str) -> bool:
    return bool(schema.get(name, {}).get(MARK) == _mark(key, name)[MARK])
