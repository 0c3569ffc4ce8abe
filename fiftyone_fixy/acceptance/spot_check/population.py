"""What a spot check draws from: each labelled track, and each unlabelled object that a witness saw."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ...checks import Settings
from ...checks.registry import fatal_kinds
from ...geometry import NDArrayInt, NDArrayObject
from ...scene import Finding, Scene
from ..gate.coverage import asked_about


class Member(NamedTuple):
    rows: NDArrayInt  # its labels in the scene, in order of time; none if it is unlabelled
    finding: Finding | None  # the highest that concerns it

    @property
    def score(self) -> float:
        return self.finding.score if self.finding else 0.0


def list_members(
    scene: Scene, tracks: NDArrayObject, findings: Iterable[Finding], settings: Settings
) -> list[Member]:
    """`tracks` (n,) names each box's track. Labels that the audit was not asked about are left out.

    A finding on a whole frame or drive is no object. It raises the score of those that it touches.
    """
    asked = scene.boxes.usable & asked_about(scene, settings)
    rows_of, labels, field = defaultdict(list), np.flatnonzero(scene.human), scene.sources[0].field
    for row in labels[asked[labels]].tolist():
        rows_of[tracks[row]].append(row)
    samples, ids = scene.frames.sample_id[scene.boxes.frame[labels]], map(str, scene.boxes.label_id[labels])
    track_of = dict(zip(zip(samples, repeat(field), ids), tracks[labels], strict=True))

    wide = fatal_kinds()
    highest: dict[str, Finding] = {}
    unlabelled: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: (-finding.score, finding.id)):
        named = (box for p in finding.proposals for box in (p.target, p.identity_from) if box)
        touched = {track_of[box] for box in (*finding.boxes, *named) if box in track_of}
        for track in touched:
            highest.setdefault(track, finding)
        if not touched and finding.kind not in wide:
            objects = highest if finding.track in rows_of else unlabelled
            objects.setdefault(finding.track or finding.id, finding)
    labelled = [Member(np.array(rows), highest.get(track)) for track, rows in rows_of.items()]
    return labelled + [Member(np.array([], int), finding) for finding in unlabelled.values()]
