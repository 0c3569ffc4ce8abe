"""The new field that holds a model's output after corrections."""

from copy import deepcopy
from itertools import pairwise

import fiftyone as fo
import numpy as np
from bson import ObjectId, encode
from pymongo.collection import Collection

from ..assertions import Add, Change, Drop
from ..assertions.scenes import CheckedScene, SceneEdit
from .copies import CORRECTIONS, CopiedField
from .reading import StoredScene, fetch_frames
from .reading.boxes import confidences
from .reading.documents import fetch_batches, labels_of
from .reading.shapes import SHAPE_ATTRIBUTES, Axes
from .reading.target import Target
from .reading.values import Document, dig
from .updates import Update, write_updates

CORRECTION = "correction"
ADDED, DROPPED, CHANGED = "added", "dropped", "changed"

_NOT_INHERITED = {"_id", "confidence", "bounding_box", "mask", "mask_path", "logits", *SHAPE_ATTRIBUTES}


class CorrectedField(CopiedField):
    def __init__(self, source: Target, name: str | None) -> None:
        self._contents, self._path = source.contents, source.contents.path(source.field)
        name = f"{self._path.replace('.', '_')}_corrected" if name is None else name
        super().__init__(source.dataset, source.field, source.contents, name, CORRECTIONS)
        self.errors: dict[str, str] = {}  # by rule: why an edit could not be made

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
                updates.append(Update(document["_id"], {self.leaf: value}, modified))
            skipped += write_updates(collection, updates)
        return skipped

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
        return {name: value for name, value in label.items() if name not in self.stale} | {"_id": ObjectId()}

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
