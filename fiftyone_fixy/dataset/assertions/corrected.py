"""The new field that holds a model's output after corrections."""

from collections import Counter
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import fiftyone as fo
import numpy as np
from bson import ObjectId, encode
from fiftyone.core.odm import create_field
from pymongo import UpdateOne

from ...assertions import Add, Change, Drop, Frame, Hit
from ...errors import FixyError
from ..fields import FRAMES, MARK, declare
from ..names import RunFields
from ..reading.shapes import SHAPE_ATTRIBUTES, Axes, read_cuboids, undo_kitti_zoo
from ..reading.values import Document, dig
from ..records import check_version
from ..runs import refresh
from ..updates import keyed_update
from .labels import LabelReader
from .sequences import StoredFrame
from .target import Target

VERSION = 1
CORRECTION = "correction"

StoredAs = Callable[[Frame], StoredFrame]

_OURS = "fixy_corrected"
_NOT_INHERITED = {"_id", "confidence", "bounding_box", "mask", "mask_path", "logits", *SHAPE_ATTRIBUTES}


class CorrectedField:
    """Refuses, on being made, a field that it may not write."""

    def __init__(self, source: Target, name: str, reader: LabelReader, overwrite: bool) -> None:
        self._source, self._reader, self._dataset = source, reader, refresh(source.dataset)
        self._leaf = name.removeprefix(FRAMES) if source.in_video and isinstance(name, str) else name
        RunFields(self._leaf)
        self.name = FRAMES + self._leaf if source.in_video else name
        self.counts: Counter[str] = Counter()  # of "added", "dropped" and "changed" labels
        self.errors: dict[str, str] = {}  # by rule: why an edit could not be made
        self._label_type = fo.Detection if source.dimensions else fo.Classification
        declared = self._dataset.get_field(source.field)
        inner = declared.get_field(source.list_name).field if source.list_name else declared
        # Runs' marks describe the labels before correction.
        self._stale = {field.name for field in inner.fields if MARK in (field.info or {})}
        self._attributes = [field for field in inner.fields if field.name not in self._stale]
        self._check(overwrite)

    def _check(self, overwrite: bool) -> None:
        existing = self._dataset.get_field(self.name)
        if existing is None:
            return
        mark = (existing.info or {}).get(_OURS)
        if not isinstance(mark, dict) or mark.get("name") != self._leaf or self.name == self._source.field:
            raise FixyError(f"out_field={self.name!r} is a field of your own. Choose a new name")
        check_version("corrected field", mark.get("version"), VERSION)
        if mark.get("source") != self._source.field:
            raise FixyError(
                f"out_field={self.name!r} holds corrections of {mark.get('source')!r}. Choose a new name"
            )
        if existing.read_only:
            raise FixyError(f"The field {self.name!r} is read-only. Choose another out_field")
        if not overwrite:
            raise FixyError(
                f"{self.name!r} holds earlier corrections. Pass overwrite=True, or another out_field"
            )

    def declare(self) -> None:
        source = self._source
        field = create_field(
            self._leaf,
            fo.EmbeddedDocumentField,
            embedded_doc_type=self._dataset.get_field(source.field).document_type,
            description=f"{source.field} after corrections",
            info={_OURS: {"version": VERSION, "name": self._leaf, "source": source.field}},
        )
        declare(self._dataset, {self.name: field})
        root = f"{self.name}.{source.list_name}" if source.list_name else self.name
        rule = create_field(CORRECTION, fo.StringField, description="The rule that added or changed it")
        attributes = {f"{root}.{each.name}": each.copy() for each in (*self._attributes, rule)}
        for attribute in attributes.values():
            attribute.read_only = False
        declare(self._dataset, attributes)

    def update(self, frame: StoredFrame, hits: Iterable[Hit], stored_as: StoredAs) -> UpdateOne:
        """`stored_as` gives the StoredFrame of each of the checker's frames."""
        value = None
        if frame.labels is not None:
            labels, list_name = self._corrected(frame, hits, stored_as), self._source.list_name
            container = dig(frame.document, self._source.path)
            value = container | {list_name: labels} if list_name else next(iter(labels), None)
        return keyed_update(
            frame.document["_id"], values={self._leaf: value}, last_modified_at=frame.last_modified_at
        )

    def finish(self) -> None:
        self._dataset._reload_docs(hard=True)

    def _corrected(self, frame: StoredFrame, hits: Iterable[Hit], stored_as: StoredAs) -> list[Document]:
        originals = frame.labels or []
        weak = self._reader.too_weak(originals)
        labels = {at: self._copy(label) for at, label in enumerate(originals) if not weak[at]}
        edits = [(hit.assertion, edit) for hit in hits for edit in hit.edits]
        dropped = {frame.positions[edit.row] for _, edit in edits if isinstance(edit, Drop)}
        labels = {at: label for at, label in labels.items() if at not in dropped}
        added: dict[Any, Document] = {}
        changed = set()
        for rule, edit in edits:
            try:
                if isinstance(edit, Change) and (at := frame.positions[edit.row]) in labels:
                    labels[at] = self._edited(labels[at], dict(edit.values), edit.box, rule, [originals[at]])
                    changed.add(at)
                elif isinstance(edit, Add) and (self._source.list_name or not (labels or added)):
                    # Two rules may fill one gap.
                    added.setdefault(tuple(edit.like) or edit, self._new(edit, rule, originals, stored_as))
            except Exception as error:  # a value that FiftyOne or MongoDB would refuse
                self.errors.setdefault(rule, f"made an edit that cannot be stored: {error}")
        self.counts.update(added=len(added), dropped=len(dropped), changed=len(changed))
        return [*labels.values(), *added.values()]

    def _copy(self, label: Document) -> Document:
        return {name: value for name, value in label.items() if name not in self._stale} | {"_id": ObjectId()}

    def _new(self, edit: Add, rule: str, beside: list[Document], stored_as: StoredAs) -> Document:
        like = [self._copy(stored_as(frame).label(row)) for frame, row in edit.like]
        shared = {
            name: value
            for name, value in (like[0] if like else {}).items()
            if name not in _NOT_INHERITED and all(other.get(name) == value for other in like)
        }
        values = {"label": edit.label, "confidence": edit.confidence}
        return self._edited(shared | {"_id": ObjectId()}, values, edit.box, rule, like or beside)

    def _edited(
        self, document: Document, values: Document, box: Any, rule: str, like: list[Document]
    ) -> Document:
        label = self._label_type.from_dict(deepcopy(document))
        if box is not None and self._source.dimensions == 2:
            values["bounding_box"] = np.asarray(box, float).tolist()
        elif box is not None and self._source.dimensions == 3:
            axes = Axes(undo_kitti_zoo(read_cuboids(like))[1], any(other.get("quaternion") for other in like))
            values |= axes.attributes(np.asarray(box, float))
        for name, value in (values | {CORRECTION: rule}).items():
            value = list(value) if isinstance(value, tuple) else value
            value = value.item() if isinstance(value, np.generic) else value
            if name == "instance" and isinstance(value, ObjectId):
                value = fo.Instance(id=str(value))
            if name in getattr(label, "attributes", ()):
                label.attributes[name].value = value
            else:
                label[name] = value
        label.validate()
        edited = label.to_dict()
        encode(edited, check_keys=True)
        return edited
