"""Each spot check's draw, written once as the results of a FiftyOne custom run, and what it reads of labels.

Its verdicts are stored like any others, under a subject of their own.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated, NamedTuple

import fiftyone as fo
import fiftyone.core.odm as foo
import fiftyone.core.runs as fors
import numpy as np
from bson import ObjectId
from gridfs import GridFS
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from ...geometry import ground_position
from ...scene import NO_IDENTITY, Finding
from ..names import RunFields
from ..reading import ScenePlan, StoredScene, read_scene
from ..reading.plan import ViewStages
from ..reading.values import Document
from ..records import check_version, from_record, to_record
from ..runs import refresh
from .rewriting import labels_in

SPOT_CHECK_VERSION = 1
METHOD = "fixy_spot_check"
NEARBY_M = 1.5  # a label this near an unlabelled object may be a new one for it

StoredFinding = Annotated[Finding, PlainValidator(from_record), PlainSerializer(to_record)]


class DrawnObject(NamedTuple):
    finding: StoredFinding  # to show it by; it has no score
    weight: float
    unlabelled: bool
    digest: str  # of its labels


@dataclass(frozen=True, eq=False)
class Draw:
    id: str
    number: int  # from 1, among the key's spot checks
    time: str  # ISO 8601
    threshold: float
    seed: int
    labelled: int  # objects that could have been drawn
    unlabelled: int
    total_weight: float
    caveats: list[str]
    objects: list[DrawnObject]  # in the order drawn


_DRAW = TypeAdapter(Draw)


def save_draw(dataset: fo.Dataset, key: str, draw: Draw) -> None:
    """It counts once its results are there, so what a stopped call leaves is written over."""
    name, config = f"{key}_spot_check_{draw.number}", fors.RunConfig(method=METHOD, audit=key)
    stopped = [entry["key"] for entry in _entries(refresh(dataset), key) if not entry.get("results")]
    dataset.register_run(name, config, overwrite=name in stopped)
    values = _DRAW.dump_python(draw) | {"version": SPOT_CHECK_VERSION}
    dataset.save_run_results(
        name, fors.RunResults(dataset, config, name, draw=json.dumps(values)), cache=False
    )


def list_draws(dataset: fo.Dataset, key: str) -> list[Draw]:
    """The oldest first."""
    draws = (_read(entry["results"]) for entry in _entries(dataset, key) if entry.get("results"))
    return sorted(draws, key=lambda draw: draw.number)


def delete_draws(dataset: fo.Dataset, key: str) -> None:
    for entry in _entries(dataset, key):
        dataset.delete_run(entry["key"])


def on_current_track(dataset: fo.Dataset, key: str, finding: Finding) -> Finding:
    """Each run names its tracks anew."""
    for box in finding.boxes[:1]:
        sample = dataset._sample_collection.find_one(ObjectId(box.sample_id), [box.field]) or {}
        for label in labels_in(sample, box.field):
            if str(label["_id"]) == box.label_id:
                return replace(finding, track=label.get(RunFields(key).track) or "")
    return finding


def read_labels(dataset: fo.Dataset, plan: ScenePlan) -> StoredScene:
    """As they are stored, whatever the view."""
    layout, contents = replace(plan.layout, pred_fields=()), replace(plan.contents, cameras={})
    labels_only = replace(plan, layout=layout, contents=contents, stages=ViewStages())
    return read_scene(dataset._sample_collection, labels_only)


def digest_labels(stored: StoredScene, objects: Iterable[Finding]) -> Sequence[str]:
    """For each, a digest of its labels and all others with their ids, or else of those in its place."""
    scene, boxes = stored.scene, stored.scene.boxes.take(stored.scene.human)
    samples, digests = scene.frames.sample_id[boxes.frame], []
    row_of = {
        (s, str(label)): row for row, (s, label) in enumerate(zip(samples, boxes.label_id, strict=True))
    }
    for finding in objects:
        labels = [(b.sample_id, b.label_id) for b in finding.boxes if b.field == scene.sources[0].field]
        rows = np.array([row_of[label] for label in labels if label in row_of], int)
        if not labels:
            place = np.array([finding.shape])
            apart_m = ground_position(boxes.shape) - ground_position(
                stored.to_sensor(finding.sample_id, place)
            )
            rows = np.flatnonzero((samples == finding.sample_id) & (np.abs(apart_m) < NEARBY_M))
        ids = set(boxes.identity[rows].tolist()) - {NO_IDENTITY} if scene.sequential else set()
        rows = np.union1d(rows, np.flatnonzero(np.isin(boxes.identity, list(ids))))
        classes = [scene.classes[code] for code in boxes.class_code[rows]]
        seen = sorted(zip(samples[rows], classes, boxes.shape[rows].round(4).tolist(), strict=True))
        digests.append(blake2b(repr((len(ids), seen)).encode(), digest_size=8).hexdigest())
    return digests


def _entries(dataset: fo.Dataset, key: str) -> list[Document]:
    query = {"_dataset_id": dataset._doc.id, "config.method": METHOD, "config.audit": key}
    return list(foo.get_db_conn().runs.find(query, ["key", "results"]))


@lru_cache(maxsize=8)
def _read(file_id: ObjectId) -> Draw:
    values = json.loads(json.loads(GridFS(foo.get_db_conn()).get(file_id).read())["draw"])
    check_version("spot check", values.pop("version", None), SPOT_CHECK_VERSION)
    return _DRAW.validate_python(values)
