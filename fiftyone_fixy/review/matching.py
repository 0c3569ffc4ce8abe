"""Recognises a judged finding among a later run's, whose ids, key frames and boxes may all differ."""

import math
from collections import defaultdict
from collections.abc import Iterable

from ..checks.broken_rule import rule_of
from ..dataset.review.extent import concerns_many, samples_of
from ..dataset.review.labels import SeenBox, unchanged_pairs
from ..dataset.review.surroundings import is_3d
from ..dataset.review.verdicts import Verdict
from ..scene import BoxRef, Finding

MIN_REACH_M = 0.4  # a detector's jitter, yet less than the gap between two pedestrians
MAX_REACH_M = 1.2
REACH_IN_IMAGE = 0.05


def is_unchanged(verdict: Verdict, finding: Finding) -> bool:
    judged = verdict.finding
    telling = ("id", "kind", "label", "location", "dimensions", "yaw", "span_s")
    same = all(getattr(judged, name) == getattr(finding, name) for name in telling)
    return same and rule_of(judged) == rule_of(finding)


def match_finding(judged: Finding, seen: Iterable[SeenBox], candidates: Iterable[Finding]) -> list[Finding]:
    """The nearest finding of the same kind on the same object, and the other pieces if it was split."""
    path, own = _path(judged), {*judged.boxes, *(proposal.target for proposal in judged.proposals)}
    for box in (box for box in seen if box.box in own):
        path[box.box.sample_id].append(box.shape)
    reach_m = min(max(min(judged.dimensions[:2]) / 2, MIN_REACH_M), MAX_REACH_M)
    reach = reach_m if is_3d(judged) else REACH_IN_IMAGE
    near = []
    for finding in candidates:
        at_once = finding.scene == judged.scene and _overlap(finding, judged)
        if (finding.kind, rule_of(finding)) != (judged.kind, rule_of(judged)):
            continue
        if not (at_once or finding.sample_id == judged.sample_id):
            continue
        gaps = [
            math.dist(here[:2], there[:2])
            for sample_id, places in _path(finding).items()
            for here in places
            for there in path.get(sample_id, ())
        ]
        # Most of the shared frames must agree: two cars that pass closely are still two cars.
        gap = sorted(gaps)[(len(gaps) - 1) // 2] if gaps else math.inf
        same_box = not set(finding.boxes).isdisjoint(judged.boxes)
        if gap <= reach or same_box:
            near.append((not same_box, gap, finding.id, finding))
    matched: list[Finding] = []
    for *_, finding in sorted(near, key=lambda entry: entry[:3]):
        if not any(_overlap(finding, other) for other in matched):
            matched.append(finding)
    return matched


def is_as_seen(
    verdict: Verdict, finding: Finding, then: list[SeenBox], now: Iterable[SeenBox], named: list[BoxRef]
) -> bool:
    """Whether a later finding's labels, those `named` and any it lacks, are as the auditor saw them."""
    frames = samples_of(finding) | {box.sample_id for box in named}
    then = [seen for seen in then if seen.sample_id in frames]
    pairs = unchanged_pairs(then, now)
    if concerns_many(verdict.finding):  # work on some of its objects says nothing new of a drive
        return 2 * len(pairs) >= len(then)
    if verdict.whole_tracks:
        return len(pairs) == len(then) and {seen.box for seen in pairs.values()}.issuperset(named)
    # What lay outside the finding is not known, so it may grow only a little.
    unseen = samples_of(finding) - samples_of(verdict.finding) if named else set()
    return len(pairs) == len(then) and 2 * len(unseen) <= len(samples_of(finding))


def _path(finding: Finding) -> dict[str, list[tuple[float, ...]]]:
    path: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    path[finding.sample_id].append(finding.location)
    for box in finding.proposals:
        path[box.sample_id].append(box.location)
    return path


def _overlap(one: Finding, other: Finding) -> bool:
    return one.span_s[0] <= other.span_s[1] and other.span_s[0] <= one.span_s[1]
