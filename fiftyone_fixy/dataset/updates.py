"""Updates that put values on labels by their ids, so that no concurrent edit is lost or misread.

One command carries the values of many documents as columns, in which each document and label looks itself
up. So the server parses one expression, and each document still changes atomically.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np
from pymongo import WriteConcern
from pymongo.collection import Collection
from pymongo.errors import DocumentTooLarge, WriteError

from ..errors import FixyError, Mention
from ..geometry import NDArrayInt

Expression = dict[str, Any] | str

_ROWS_A_COMMAND = 30_000  # documents and labels, which usually take an eighth of the 16 MB that one may hold


class Update(NamedTuple):
    """Of one sample or frame. Those that are written together name the same fields."""

    document_id: Any
    values: Mapping[str, Any]  # top-level fields to set, or to remove where the value is None
    last_modified_at: datetime | None = None  # as it was read; a document that was edited since is left alone


class LabelValues(NamedTuple):
    """What to set on some labels of one field, with a row for each, in their stored order."""

    path: str  # of a list of labels, or of a single one
    is_list: bool
    update: NDArrayInt  # ascending: the position of the label's document among the updates
    ids: list[Any]
    values: Mapping[str, list[Any]]  # by attribute; None removes it

    def of_updates(self, start: int, stop: int) -> "LabelValues":
        rows = slice(*self.update.searchsorted([start, stop]))
        values = {name: column[rows] for name, column in self.values.items()}
        return self._replace(update=self.update[rows] - start, ids=self.ids[rows], values=values)


def write_updates(
    collection: Collection, updates: Sequence[Update], labels: Sequence[LabelValues] = ()
) -> int:
    """Returns how many were skipped because their document was edited or deleted."""
    if not updates:
        return 0
    if len(updates) == 1 or len(updates) + sum(len(field.ids) for field in labels) <= _ROWS_A_COMMAND:
        try:
            return len(updates) - _write(collection, updates, labels)
        except (WriteError, DocumentTooLarge) as error:
            if len(updates) == 1:  # else halving goes on to find the one at fault, or a size that fits
                raise _refusal(updates[0], error) from None
    middle = len(updates) // 2
    return sum(
        write_updates(collection, updates[start:stop], [field.of_updates(start, stop) for field in labels])
        for start, stop in ((0, middle), (middle, len(updates)))
    )


def _refusal(update: Update, error: WriteError | DocumentTooLarge) -> FixyError:
    if isinstance(error, DocumentTooLarge):
        return FixyError("One sample's results pass MongoDB's limit of 16 MB. Raise ", Mention("min_score"))
    cause = (error.details or {}).get("errmsg", error)
    return FixyError(f"The database refused the results for sample {update.document_id}: {cause}")


def _write(collection: Collection, updates: Sequence[Update], labels: Sequence[LabelValues]) -> int:
    ids, values, times = zip(*updates, strict=True)
    variables = {"row": {"$indexOfArray": [{"$literal": ids}, "$_id"]}}
    as_read = [{"$eq": ["$last_modified_at", _cell(times, "$$row", "$last_modified_at")]}]
    changed: Expression = _with("$$ROOT", "last_modified_at", datetime.now(timezone.utc))
    for name in values[0]:
        changed = _with(changed, name, _cell([own[name] for own in values], "$$row"))
    for field in (field for field in labels if field.ids):
        starts = field.update.searchsorted(np.arange(len(updates) + 1)).tolist()
        span = {"start": _cell(starts, "$$row"), "stop": _cell(starts[1:], "$$row")}
        unnamed = {"$eq": list(span.values())}
        in_place = {"$eq": [{"$type": f"${field.path}"}, "array" if field.is_list else "object"]}
        as_read.append({"$or": [unnamed, in_place]})
        labelled = _with_nested("$$document", field.path, _let(span, _with_values(field)))
        changed = _let({"document": changed}, {"$cond": [unnamed, "$$document", labelled]})
    pipeline = [{"$replaceWith": _let(variables, {"$cond": [{"$and": as_read}, changed, "$$ROOT"]})}]
    # A database that crashed and came back between two calls would otherwise lose the first unnoticed.
    durable = collection.with_options(
        write_concern=WriteConcern(**collection.write_concern.document | {"j": True})
    )
    return durable.update_many({"_id": {"$in": ids}}, pipeline, hint="_id_").modified_count


def _with_values(field: LabelValues) -> Expression:
    """The field's labels, of which those in the rows from `$$start` to `$$stop` have their values."""
    changed: Expression = "$$label"
    for name, column in field.values.items():
        changed = _with(changed, name, _cell(column, "$$own"))

    def found_by(key: Any, keys: list[Any]) -> Expression:
        own = {"$indexOfArray": [{"$literal": keys}, key, "$$start", "$$stop"]}
        return _let({"own": own}, {"$cond": [{"$lt": ["$$own", 0]}, "$$label", changed]})

    stored = f"${field.path}"
    if not field.is_list:
        return _let({"label": stored}, found_by("$$label._id", field.ids))
    if (numbered := _numbered_copies(field)) is None:
        return {"$map": {"input": stored, "as": "label", "in": found_by("$$label._id", field.ids)}}
    copies = {
        "$filter": {"input": {"$slice": [stored, "$$at"]}, "cond": {"$eq": ["$$this._id", "$$label._id"]}}
    }
    each = _let(
        {"label": {"$arrayElemAt": [stored, "$$at"]}}, found_by(["$$label._id", {"$size": copies}], numbered)
    )
    return {"$map": {"input": {"$range": [0, {"$size": stored}]}, "as": "at", "in": each}}


def _numbered_copies(field: LabelValues) -> list[tuple[Any, int]] | None:
    """Copied labels share an id. Where any in one list do, each id with how many before it there have it."""
    if len(set(field.ids)) == len(field.ids):
        return None
    seen, numbered = Counter[Any](), []
    for place in zip(field.update.tolist(), field.ids, strict=True):
        numbered.append((place[1], seen[place]))
        seen[place] += 1
    return numbered if len(seen) < len(numbered) else None


def _cell(column: Sequence[Any], row: str, for_none: str = "$$REMOVE") -> Expression:
    """Without $literal, a string that starts with $ would be read as a path."""
    return {"$ifNull": [{"$arrayElemAt": [{"$literal": column}, row]}, for_none]}


def _with(document: Expression, name: str, value: Any) -> Expression:
    """Unlike $mergeObjects, this leaves the other fields encoded as they are."""
    return {"$setField": {"input": document, "field": name, "value": value}}


def _with_nested(document: str, path: str, value: Expression) -> Expression:
    name, _, rest = path.partition(".")
    return _with(document, name, _with_nested(f"{document}.{name}", rest, value) if rest else value)


def _let(variables: Mapping[str, Any], expression: Expression) -> Expression:
    return {"$let": {"vars": variables, "in": expression}}
