"""The new field that holds a model's output after corrections."""

from copy import deepcopy
from itertools import pairwise

import fiftyone as fo
import numpy as np
from bson import ObjectId, encode
from fiftyone.core.odm import create_field
from pymongo.collection import Collection

from ..assertions import Add, Change, Drop
from ..assertions.scenes import CheckedScene, SceneEdit
from ..errors import FixyError, Mention, pass_option
from .fields import declare
from .names import MARK, RunFields
from .reading import StoredScene, fetch_frames
from .reading.boxes import confidences
from .reading.documents import fetch_batches, labels_of
from .reading.layout import FRAMES
from .reading.schema import CORRECTED_MARK
from .reading.shapes import SHAPE_ATTRIBUTES, Axes
from .reading.target import Target
from .reading.values import Document, dig
from .records import check_version
from .runs import refresh
from .updates import keyed_update, write_updates

VERSION = 1
CORRECTION = "correction"
ADDED, DROPPED, CHANGED = "added", "dropped", "changed"

_NOT_INHERITED = {"_id", "confidence", "bounding_box", "mask", "mask_path", "logits", *SHAPE_ATTRIBUTES}


class CorrectedField:
    """Refuses, on being made, a field that it may not write."""

    def __init__(self, source: Target, name: str | None, overwrite: bool) -> None:
        self._source, self._contents, self._dataset = source, source.contents, refresh(source.dataset)
        self._path, self._list_name = source.contents.path(source.field), source.contents.list_name
        name = f"{self._path.replace('.', '_')}_corrected" if name is None else name
        self.leaf = RunFields(source.contents.path(name) if isinstance(name, str) else name).key
        self.name = FRAMES + self.leaf if source.contents.in_video else name
        self.errors: dict[str, str] = {}  # by rule: why an edit could not be made
        declared = self._dataset.get_field(source.field)
        inner = declared.get_field(self._list_name).field if self._list_name else declared
        # Runs' marks describe the labels before correction.
        self._stale = {field.name for field in inner.fields if MARK in (field.info or {})}
        self._attributes = [field for field in inner.fields if field.name not in self._stale]
        self._check(overwrite)

    def _check(self, overwrite: bool) -> None:
        existing = self._dataset.get_field(self.name)
        if existing is None:
            return
        mark = (existing.info or {}).get(CORRECTED_MARK)
        if not isinstance(mark, dict) or mark.get("name") != self.leaf or self.name == self._source.field:
            raise FixyError(Mention("out_field", self.name), " is a field of your own. Choose a new name")
        check_version("corrected field", mark.get("version"), VERSION)
        if mark.get("source") != self._source.field:
            raise FixyError(
                Mention("out_field", self.name),
                f" holds corrections of {mark.get('source')!r}. Choose a new name",
            )
        if existing.read_only:
            raise FixyError(f"The field {self.name!r} is read-only. Choose another name")
        if not overwrite:
            raise FixyError(
                f"{self.name!r} holds earlier corrections. ",
                pass_option("overwrite", True),
                ", or choose another name",
            )

    def declare(self) -> None:
        source = self._source
        field = create_field(
            self.leaf,
            fo.EmbeddedDocumentField,
            embedded_doc_type=self._dataset.get_field(source.field).document_type,
            description=f"{source.field} after corrections",
            info={CORRECTED_MARK: {"version": VERSION, "name": self.leaf, "source": source.field}},
        )
        declare(self._dataset, {self.name: field})
        root = f"{self.name}.{self._list_name}" if self._list_name else self.name
        rule = create_field(CORRECTION, fo.StringField, description="The rule that added or changed it")
        attributes = {f"{root}.{each.name}": each.copy() for each in (*self._attributes, rule)}
        for attribute in attributes.values():
            attribute.read_only = False
        declare(self._dataset, attributes)

    def write(self, collection: Collection, stored: StoredScene, result: CheckedScene, stamp: str) -> int:
        """Takes the place of `write_scene`. Returns how many frames had been edited meanwhile."""
        shown, skipped = np.flatnonzero(stored.scene.frames.in_view).tolist(), 0
        models = self._models(collection, stored, result)
        for batch in fetch_batches(collection, stored.plan.take(shown), [self._path, "last_modified_at"]):
            updates = []
            for row, document in batch:
                value, modified = dig(document, self._path), stored.last_modified_at[shown[row]]
                if document.get("last_modified_at") != modified:
                    skipped += 1
                    continue
                if (originals := labels_of(document, self._path, self._list_name)) is not None:
                    labels = self._corrected(stored, originals, result.edits.get(shown[row], []), models)
                    value = value | {self._list_name: labels} if self._list_name else next(iter(labels), None)
                updates.append(
                    keyed_update(document["_id"], values={self.leaf: value}, last_modified_at=modified)
                )
            skipped += write_updates(collection, updates)
        return skipped

    def finish(self) -> None:
        self._dataset._reload_docs(hard=True)

    def _models(
        self, collection: Collection, stored: StoredScene, result: CheckedScene
    ) -> dict[int, Document]:
        """By the scene's row, the stored labels that added ones are like."""
        boxes, models = stored.scene.boxes, dict[int, Document]()
        adding = (each for edits in result.edits.values() for each in edits if isinstance(each.edit, Add))
        rows = np.unique([row for each in adding for row in each.rows]).astype(int)
        frames, starts = np.unique(boxes.frame[rows], return_index=True)
        rows_in = [rows[start:stop].tolist() for start, stop in pairwise([*starts, len(rows)])]
        for at, document in fetch_frames(collection, stored.plan.take(frames), [self._path]):
            labels = labels_of(document, self._path, self._list_name) or []
            models |= {
                row: labels[stored.position[row]] for row in rows_in[at] if stored.position[row] < len(labels)
            }
        return {
            row: self._copy(label) for row, label in models.items() if label.get("_id") == boxes.label_id[row]
        }

    def _corrected(
        self,
        stored: StoredScene,
        originals: list[Document],
        edits: list[SceneEdit],
        models: dict[int, Document],
    ) -> list[Document]:
        dropped = {int(stored.position[rows[0]]) for _, edit, rows in edits if isinstance(edit, Drop)}
        dropped.update(np.flatnonzero(stored.plan.contents.is_weak(confidences(originals))).tolist())
        labels = {at: self._copy(label) for at, label in enumerate(originals) if at not in dropped and label}
        added: dict[object, Document] = {}
        changed = set()
        for rule, edit, rows in edits:
            try:
                if isinstance(edit, Change) and (at := int(stored.position[rows[0]])) in labels:
                    labels[at] = self._edited(labels[at], dict(edit.values), edit, rule, stored.axes)
                    changed.add(at)
                elif isinstance(edit, Add) and (self._list_name or not (labels or added)):
                    values = {"label": edit.label, "confidence": edit.confidence}
                    shared = _shared([models.get(row, {}) for row in rows])
                    new = self._edited(shared, values, edit, rule, stored.axes)
                    added.setdefault(rows or edit, new)  # two rules may fill one gap
            except Exception as error:  # a value that FiftyOne or MongoDB would refuse
                self.errors.setdefault(rule, f"made an edit that cannot be stored: {error}")
        stored.counts.update({ADDED: len(added), DROPPED: len(dropped), CHANGED: len(changed)})
        return [*labels.values(), *added.values()]

    def _copy(self, label: Document) -> Document:
        return {name: value for name, value in label.items() if name not in self._stale} | {"_id": ObjectId()}

    def _edited(
        self, document: Document, values: Document, edit: Add | Change, rule: str, axes: Axes
    ) -> Document:
        dimensions = self._contents.dimensions
        label = (fo.Detection if dimensions else fo.Classification).from_dict(deepcopy(document))
        if edit.box is not None and dimensions:
            box = np.asarray(edit.box, float)
            values |= {"bounding_box": box.tolist()} if dimensions == 2 else axes.attributes(box)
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


def _shared(like: list[Document]) -> Document:
    """A new label, with the attributes on which these agree."""
    inherited = {name: value for name, value in next(iter(like), {}).items() if name not in _NOT_INHERITED}
    agreed = {name: value for name, value in inherited.items() if all(d.get(name) == value for d in like)}
    return agreed | {"_id": ObjectId()}
