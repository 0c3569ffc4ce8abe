"""Findings and verdicts by kind, class, scene or a sample field, worst first."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import fiftyone as fo
import pandas as pd

from ..dataset.reading import Layout
from ..dataset.review.counts import Count, count_by_attributes, count_by_field, field_values
from .verdicts import CONFIRMED, DISMISSED, Entry

_ATTRIBUTE_OF = {"kind": "kind", "class": "label", "scene": "scene"}


def break_down(
    dataset: fo.Dataset, key: str, layout: Layout, audited: str | None, by: str, judged: Sequence[Entry]
) -> pd.DataFrame:
    """`judged` are the findings with verdicts, and `audited` the field whose boxes give the rate."""
    # Scenes named by a text field are its values, whose boxes can be counted.
    named_by_field = isinstance(dataset.get_field(layout.scene_field or "id"), fo.StringField)
    path = layout.scene_field if by == "scene" and named_by_field else None if by in _ATTRIBUTE_OF else by
    if path is None:
        by_attribute = count_by_attributes(dataset, key, [_ATTRIBUTE_OF[by]])
        counts: dict[Hashable, Count] = {value: count for (value,), count in by_attribute.items()}
        groups = [[getattr(entry.finding, _ATTRIBUTE_OF[by])] for entry in judged]
    else:
        counts = count_by_field(dataset, key, path, audited)
        values = field_values(dataset, path, (entry.finding.sample_id for entry in judged))
        groups = [values.get(entry.finding.sample_id, []) for entry in judged]

    tally: dict[Hashable, Counter[str]] = defaultdict(Counter)
    surprise: dict[Hashable, float] = defaultdict(float)  # what the verdicts add to the scores' sum
    for entry, members in zip(judged, groups, strict=True):
        for value in members if entry.verdict in (CONFIRMED, DISMISSED) else ():
            tally[value][entry.verdict] += 1
            surprise[value] += (entry.verdict == CONFIRMED) - entry.finding.score
    expected = {value: max(count.score_sum + surprise[value], 0.0) for value, count in counts.items()}
    table = pd.DataFrame(
        [
            (c.findings, tally[v][CONFIRMED], tally[v][DISMISSED], expected[v], c.boxes)
            for v, c in counts.items()
        ],
        index=pd.Index(list(counts), name=by, dtype=object),
        columns=["findings", "confirmed", "dismissed", "expected", "boxes"],
    )
    reviewed = table["confirmed"] + table["dismissed"]
    table.insert(3, "share_confirmed", table["confirmed"] / reviewed.where(reviewed > 0))
    if not table["boxes"].any():
        return table.drop(columns="boxes").sort_values("expected", ascending=False, kind="stable")
    # A group with findings and no boxes at all is as bad as can be, not undefined.
    table["expected_per_1000_boxes"] = 1000 * table["expected"] / table["boxes"].clip(lower=1)
    return table.sort_values("expected_per_1000_boxes", ascending=False, kind="stable")
