"""The report for the vendor: one HTML file that needs nothing else."""

import base64
from collections import Counter
from contextlib import suppress
from datetime import date
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import fiftyone as fo
import jinja2
import pandas as pd
from markupsafe import escape

from ..aside import write_text
from ..dataset.deliveries.delivered import DeliveredSurroundings, count_delivered
from ..dataset.review.labels import LABELLER
from ..errors import FixyError
from ..review.handoff import Row, check_replaceable, entry_rows
from ..review.picture import Picture
from ..review.review import Review, load_review
from ..review.verdicts import Entry
from .comparison import OUTCOMES, Rework, rework_of
from .spot_check import current_faults, latest_spot_check

PICTURED_FRAMES = 13  # round the key frame
MAX_RATE_ROWS = 50


def write_report(
    dataset: fo.Dataset, path: str | PathLike[str], key: str = "fixy", overwrite: bool = False
) -> int:
    """Writes the report to an .html file, and returns how many confirmed findings it shows.

    It replaces an earlier report on this dataset. Any other file needs `overwrite`.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise FixyError(f"The report is an .html file, which {path.name!r} is not")
    review = load_review(dataset, key)
    if not overwrite:
        check_replaceable(path, lambda text: _signature(dataset) in text, "report")
    text, number = report_text(review)
    write_text(path, text)
    return number


def report_text(review: Review) -> tuple[str, int]:
    dataset, run, rework = review.dataset, review.current_run(), rework_of(review)
    standing = {(mistake.finding.id, mistake.finding.location) for mistake in rework.standing}
    entries = [e for e in review.to_hand_off() if (e.finding.id, e.finding.location) in standing]
    check, corrected = latest_spot_check(review), {entry.finding.id for entry in entries}
    faults = [fault for fault in current_faults(review) if fault.finding.id not in corrected]
    rows, faulty = (_articles(review, rework, listed) for listed in (entries, faults))
    boxes = count_delivered(dataset, review.key, run.audited_field, _groupings(review))
    total = sum(boxes["class"].values())
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    text = template.render(
        signature=_signature(dataset),
        dataset=dataset.name,
        today=date.today().isoformat(),
        boxes=total,
        progress=review.progress(),
        decision=check and check.decision(),
        faulty=faulty,
        rates={
            by: _rates(rows, by, boxes.get(by), total)
            for by in ("kind", *boxes)
            if _is_known(rows, by, boxes)
        },
        rework=rework,
        outcomes=OUTCOMES,
        trend=rework.trend.astype(object).replace({pd.NA: None}).reset_index().to_dict("records"),
        findings=rows,
    )
    return text, len(rows)


def _groupings(review: Review) -> dict[str, str]:
    """By what the report groups, and the path whose values count the boxes of each group."""
    run = review.current_run()
    on_boxes = f"{run.audited_field}.detections."
    paths = {"class": f"{on_boxes}label", "labeller": on_boxes + LABELLER}
    if review.dataset.has_field(LABELLER) and not review.dataset.has_field(paths["labeller"]):
        paths["labeller"] = LABELLER
    return paths | {"scene": run.layout.scene_field or "_dataset_id"}


def _is_known(rows: list[Row], by: str, boxes: dict[str, Counter[str]]) -> bool:
    return any(row[by] for row in rows) or any(boxes.get(by, ()))


def _rates(rows: list[Row], by: str, boxes: dict[str, int] | None, total: int) -> dict[str, Any]:
    """The worst groups first. A kind's rate is among all boxes."""
    confirmed = Counter(row[by] for row in rows)
    if by == "scene" and boxes and not confirmed.keys() <= boxes.keys():
        boxes = {}  # scenes that no one field names
    groups = []
    for name in dict.fromkeys([*confirmed, *(boxes or ())]):
        among = total if boxes is None else boxes.get(name, 0)
        rate = 1000 * confirmed[name] / among if among else None
        groups.append({"name": name, "confirmed": confirmed[name], "boxes": among, "rate": rate})
    groups.sort(key=lambda group: (group["rate"] is not None, -(group["rate"] or 0), group["name"]))
    top = max((group["rate"] or 0 for group in groups), default=0) or 1
    return {"groups": groups[:MAX_RATE_ROWS], "more": max(len(groups) - MAX_RATE_ROWS, 0), "top": top}


def _articles(review: Review, rework: Rework, entries: list[Entry]) -> list[Row]:
    from ..review.plotting import sketch_picture  # matplotlib is slow to import

    layout = review.current_run().layout
    surroundings = DeliveredSurroundings(review.dataset, review.key, layout, PICTURED_FRAMES)
    rows = entry_rows(review.dataset, layout, entries)
    for row, finding in zip(rows, (entry.finding for entry in entries), strict=True):
        row.update(outcome=rework.outcome_of(finding), picture=None)
        with suppress(FixyError):  # its frames or files are gone, and the words are still worth sending
            if (
                picture := Picture(finding, surroundings.window(finding, PICTURED_FRAMES), layout.sources)
            ).is_3d:
                sketch = sketch_picture(picture)
                row.update(sketch._asdict(), picture=base64.b64encode(sketch.webp).decode())
    return rows


def _signature(dataset: fo.Dataset) -> str:
    return f'<meta name="generator" content="fiftyone-fixy report on {escape(dataset.name)}">'
