"""A finding's proposals as the dataset has them now: whole, and with what people made of them in the App."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from bson import ObjectId
from pymongo.collection import Collection

from ...geometry import Y
from ...scene import Finding, Proposal
from ..names import RunFields
from ..reading import StoredScene, read_shapes
from ..reading.documents import labels_of
from ..reading.shapes import SHAPE_ATTRIBUTES
from ..reading.values import Document, dig
from ..records import proposal_from_row
from .changes import differences


def whole_fixes(
    collection: Collection, key: str, stored: StoredScene, findings: Sequence[Finding]
) -> list[tuple[Proposal, ...]]:
    """Each finding's proposals, with those that were too many for its record."""
    cut: dict[str, list[Proposal]] = {
        f.id: [] for f in findings if f.basis and f.basis.proposals > len(f.proposals)
    }
    if cut:
        path = f"{RunFields(key).proposals}.overflow"
        for sample in collection.find({"_id": {"$in": stored.sample_ids}}, [path]):
            for finding_id, *row in dig(sample, path) or ():
                cut.get(finding_id, []).append(proposal_from_row(*row))
    return [(*finding.proposals, *cut.get(finding.id, ())) for finding in findings]


class ProposedBoxes:
    """The boxes that a run drew for its proposals, which the App lets anybody edit."""

    def __init__(self, collection: Collection, key: str, stored: StoredScene, sample_ids: set[str]) -> None:
        field, self._legacy = RunFields(key).proposals, stored.axes.legacy
        paths = [f"{field}.detections.{name}" for name in ("finding", "target", "label", *SHAPE_ATTRIBUTES)]
        self._drawn: dict[tuple[str, str, str | None], list[Document]] = defaultdict(list)
        self._samples = set()  # where the field has not been cleared
        for sample in collection.find({"_id": {"$in": list(map(ObjectId, sample_ids))}}, paths):
            if (boxes := labels_of(sample, field)) is not None:
                self._samples.add(sample_id := str(sample["_id"]))
                for box in boxes:
                    self._drawn[sample_id, box.get("finding", ""), box.get("target")].append(box)

    def edited(self, finding_id: str, proposals: Sequence[Proposal]) -> tuple[Proposal, ...] | None:
        """The proposals with the shapes and classes that their boxes have now. None if one is gone."""
        places = defaultdict(list)
        for at, p in enumerate(proposals):
            if p.action != "delete" and p.sample_id in self._samples:
                places[p.sample_id, finding_id, p.target and p.target.label_id].append(at)
        if any(len(self._drawn.get(place, ())) != len(own) for place, own in places.items()):
            return None
        order = [at for own in places.values() for at in own]
        boxes, edited = [box for place in places for box in self._drawn[place]], list(proposals)
        shapes, usable = read_shapes(boxes)
        if not (usable.all() and all(box.get("label") for box in boxes)):
            return None
        if self._legacy:
            shapes[:, Y] -= [box["dimensions"][1] / 2 for box in boxes]
        proposed = np.array([proposals[at].shape for at in order]).reshape(-1, 7)
        shapes = np.where(differences(shapes, proposed), shapes, proposed)
        for at, box, shape in zip(order, boxes, shapes.tolist(), strict=True):
            edited[at] = with_shape(proposals[at], shape)._replace(label=box["label"])
        return tuple(edited)


def with_shape(proposal: Proposal, shape: Sequence[float]) -> Proposal:
    x, y, z, length, width, height, yaw = shape
    return proposal._replace(location=(x, y, z), dimensions=(length, width, height), yaw=yaw)
