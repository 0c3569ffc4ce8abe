"""The report for the vendor: one HTML file that needs nothing else."""

import base64
from collections import Counter
from datetime import date
from importlib.resources import files
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import fiftyone as fo
import jinja2
import pandas as pd
from markupsafe import escape

from ..dataset.review.counts import count_boxes
from ..dataset.review.labels import LABELLER
from ..errors import FixyError
from ..review.handoff import Row, check_replaceable, entry_rows, write_file
from ..review.review import Review, load_review
from ..review.verdicts import Entry
from .rework import compare_deliveries
from .spot_check import latest_spot_check

PICTURE_DPI = 80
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
    write_file(path, text)
    return number


def report_text(review: Review) -> tuple[str, int]:
    dataset, run, entries = review.dataset, review.current_run(), review.to_hand_off()
    rows, rework = entry_rows(dataset, run.layout, entries), compare_deliveries(dataset, review.key)
    outcomes = {finding.id: "newly broken" for finding in rework.newly_broken}
    outcomes |= {finding.id: "still wrong" for finding in rework.still_wrong}
    for row, entry in zip(rows, entries, strict=True):
        row.update(picture=_picture(review, entry), outcome=outcomes.get(entry.finding.id))
    check = latest_spot_check(review)
    faults = check.faults() if check else []
    faulty = [
        row | {"picture": _picture(review, entry), "outcome": None}
        for row, entry in zip(entry_rows(dataset, run.layout, faults), faults, strict=True)
    ]
    boxes = {
        by: count_boxes(dataset, review.key, run.audited_field, path)
        for by, path in _groupings(review).items()
    }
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


def _is_known(rows: list[Row], by: str, boxes: dict[str, dict[str, int]]) -> bool:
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


def _picture(review: Review, entry: Entry) -> str | None:
    try:
        figure = review.plot(entry)
    except FixyError:  # its frames or files are gone, and the words are still worth sending
        return None
    image = BytesIO()
    figure.savefig(image, format="webp", dpi=PICTURE_DPI)
    return base64.b64encode(image.getvalue()).decode()


def _signature(dataset: fo.Dataset) -> str:
    return f'<meta name="generator" content="fiftyone-fixy report on {escape(dataset.name)}">'
