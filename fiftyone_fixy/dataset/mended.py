"""Writes mended labels to their field, a scene at a time. This is what a worker runs."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import islice
from typing import Any

from pymongo.collection import Collection

from ..collector import collector_paused
from ..scene import Finding
from .names import MEND_ISSUE, MEND_REASON
from .reading import StoredScene
from .reading.documents import fetch_batches, labels_of
from .reading.plan import BATCH_FRAMES, ViewStages
from .reading.values import Document, dig
from .review.edits import BoxEdit, apply_edit
from .review.fixing import Rulings, SceneFixer
from .updates import Update, write_updates

ACTIONS = ADDED, CHANGED, DROPPED = "add", "change", "delete"
WORKED_ON = "scenes whose mended labels have been edited since, so were kept"
NOT_MADE = "confirmed fixes that could not be made"

_DIGEST = "digest"  # of a frame's boxes as they were written, by which somebody's later edits show


@dataclass(frozen=True)
class MendedWriter:
    source: str
    name: str
    key: str
    computed: frozenset[str]  # attributes that describe the source's boxes, or are nobody's work
    rulings: Mapping[str, Rulings]  # by scene
    overwrite: bool

    @collector_paused()
    def write(self, collection: Collection, stored: StoredScene, result: Any, stamp: str) -> int:
        """Takes the place of `write_scene`. Returns how many frames had been edited meanwhile."""
        frames, skipped = stored.scene.frames, 0
        as_read = dict(zip(stored.sample_ids, stored.last_modified_at, strict=True))
        shown = replace(stored.plan.take(frames.in_view), stages=ViewStages())
        earlier = (sample for batch in fetch_batches(collection, shown, [self.name]) for _, sample in batch)
        if not self.overwrite and any(map(self._is_worked_on, earlier)):
            stored.counts[WORKED_ON] += 1
            return 0
        edits = self._edits(collection, stored, result.findings)
        for batch in fetch_batches(collection, shown, [self.source, "last_modified_at"]):
            current = [s for _, s in batch if s.get("last_modified_at") == as_read[s["_id"]]]
            updates = [self._update(s, edits.get(str(s["_id"]), ()), stored.counts) for s in current]
            skipped += len(batch) - len(current) + write_updates(collection, updates)
        return skipped

    def copy_the_rest(self, collection: Collection, query: Document) -> int:
        """Gives the source's labels, as they are, to the frames that have none yet. Returns how many."""
        lacking = query | {self.source: {"$ne": None}, self.name: None}
        samples: Iterator[Document] = collection.find(lacking, [self.source, "last_modified_at"], hint="_id_")
        copied = 0
        while updates := [self._update(sample, (), Counter()) for sample in islice(samples, BATCH_FRAMES)]:
            copied += len(updates) - write_updates(collection, updates)
        return copied

    def _edits(
        self, collection: Collection, stored: StoredScene, findings: list[Finding]
    ) -> dict[str, list[tuple[Finding, BoxEdit]]]:
        """By sample, in the order in which to make them."""
        pooled = stored.plan.pooled_from
        names = [stored.plan.name] if pooled is None else dict.fromkeys(name for name, _, _ in pooled)
        own = [self.rulings[name] for name in names if name in self.rulings]
        rulings = Rulings(
            [fix for each in own for fix in each.to_fix if fix.finding.sample_id in stored.frame_of],
            [finding for each in own for finding in each.to_leave],
        )
        made = SceneFixer(collection, stored, self.key).mend(rulings, list(map(stored.restore, findings)))
        edits: dict[str, list[tuple[Finding, BoxEdit]]] = defaultdict(list)
        for finding, by_sample in made:
            for sample_id, own_edits in by_sample.items():
                edits[sample_id] += [(finding, edit) for edit in own_edits]
        done = {id(finding) for finding, _ in made}
        stored.counts[NOT_MADE] += sum(id(fix.finding) not in done for fix in rulings.to_fix)
        return edits

    def _update(
        self, sample: Document, edits: Sequence[tuple[Finding, BoxEdit]], counts: Counter[str]
    ) -> Update:
        value = None  # a frame that nobody has labelled stays so
        if (boxes := labels_of(sample, self.source)) is not None:
            boxes = [box for box in boxes if box]
            for box in boxes:
                for name in box.keys() & self.computed - {MEND_ISSUE, MEND_REASON}:
                    del box[name]
            _edit(boxes, edits, counts)
            value = dig(sample, self.source) | {"detections": boxes, _DIGEST: _digest(boxes, self.computed)}
        return Update(sample["_id"], {self.name: value}, sample.get("last_modified_at"))

    def _is_worked_on(self, sample: Document) -> bool:
        boxes = labels_of(sample, self.name)
        return boxes is not None and sample[self.name].get(_DIGEST) != _digest(boxes, self.computed)


def _edit(boxes: list[Document], edits: Sequence[tuple[Finding, BoxEdit]], counts: Counter[str]) -> None:
    """Makes the edits, and has each box that they leave say why."""
    why: dict[Any, list[Finding]] = defaultdict(list)
    actions: dict[Any, str] = {}
    alone = {str(box.get("_id")): [box] for box in boxes} if edits else {}  # spares a search for each change
    for finding, edit in edits:
        done = apply_edit(alone[str(edit.label_id)] if edit.action == CHANGED else boxes, edit)
        if done["action"] != CHANGED or done["after"]:
            why[done["id"]].append(finding)
            actions[done["id"]] = done["action"]
    for box in boxes if why else ():
        if findings := why.get(box.get("_id")):
            box[MEND_ISSUE] = findings[0].kind
            box[MEND_REASON] = " ".join(dict.fromkeys(finding.reason for finding in findings))
    counts.update(actions.values())


def _digest(boxes: list[Document], computed: Container[str]) -> str:
    """The same after FiftyOne has saved them again, which reorders attributes and fills in empty ones."""
    own = [{n: v for n, v in box.items() if (v or v == 0) and n not in computed} for box in boxes]
    return blake2b(json.dumps(own, sort_keys=True, default=str).encode(), digest_size=8).hexdigest()
