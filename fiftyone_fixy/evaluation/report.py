"""The outcome of an evaluation, as a table, text, JSON or a plot."""

import json
import textwrap
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..aside import written_aside
from ..errors import FixyError
from .measures import ALL_KINDS, PER_CLASS, Figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LIKELY = 0.5
_VERDICTS = (5, 10, 20, 50, 100, 200, 500)
_JSON_VERSION = 1
_TEXT_WIDTH = 100


@dataclass(frozen=True, repr=False)
class EvaluationReport:
    """How well each method found the planted errors."""

    measures: dict[str, Figures]  # by method, the one asked for first
    planted: dict[str, int]  # by kind, over all plantings
    scenes: int
    boxes: int
    plantings: int
    rate: float
    seed: int
    smooth: float
    likely_before_planting: int  # findings of the first method that score LIKELY or more
    notes: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: P@k, recall, damage undone, AP over all kinds, then AP by kind."""
        rows = {
            method: {f"P@{k}": value for k, value in measures.precision_at.items()}
            | {"recall": measures.recall, "undone": measures.damage_undone[self._errors_each]}
            | {"AP" if kind == ALL_KINDS else kind: ap for kind, ap in measures.average_precision.items()}
            for method, measures in self.measures.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def damage_undone(self) -> pd.DataFrame:
        """A row for each method and a column for each number of verdicts: the share of damage undone."""
        rows = {method: measures.damage_undone for method, measures in self.measures.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(columns="verdicts")

    @property
    def _errors_each(self) -> int:
        return round(sum(self.planted.values()) / self.plantings)

    def __repr__(self) -> str:
        table, kinds = self.table, list(self.planted)
        by_kind = table[kinds].map("{:.2f}".format)
        by_kind.loc["errors planted"] = [str(count) for count in self.planted.values()]
        first, measures = next(iter(self.measures.items()))
        by_class = ", ".join(f"{label} {value:.2f}" for label, value in measures.recall_by_class.items())
        by_habit = ", ".join(f"{habit} {value:.2f}" for habit, value in measures.recall_by_habit.items())
        undone = self.damage_undone
        undone = undone[[count for count in _VERDICTS if count < undone.columns[-1]] + [undone.columns[-1]]]
        remarks = [
            f"P@k is the precision of a scene's first k findings, recall counts the first {PER_CLASS} of "
            "each class in each scene, and AP is the average precision of one queue over all scenes. "
            f'"undone" is the share of damage that {self._errors_each} verdicts undo, one for each error.',
            f"Recall by class ({first}): {by_class}.",
            *[f"Smooth mistakes found in {undone.columns[-1]} verdicts ({first}): {by_habit}."]
            * bool(by_habit),
            f"Findings that scored {LIKELY} or more before planting: {self.likely_before_planting}. Any "
            "real mistakes among them count as false alarms here.",
            *self.notes,
        ]
        return "\n\n".join(
            [
                self._heading(),
                table.drop(columns=kinds).to_string(float_format="{:.2f}".format),
                "Share of the damage undone\n" + undone.to_string(float_format="{:.2f}".format),
                "Average precision by kind\n" + by_kind.rename(columns=_short).to_string(),
                "\n".join(textwrap.fill(remark, _TEXT_WIDTH) for remark in remarks),
            ]
        )

    def to_json(self) -> str:
        def without(record: "EvaluationReport | Figures", name: str) -> dict[str, object]:
            return {field.name: getattr(record, field.name) for field in fields(record) if field.name != name}

        methods = {method: without(measures, "curve") for method, measures in self.measures.items()}
        return json.dumps(
            {"version": _JSON_VERSION, **without(self, "measures"), "methods": methods},
            indent=2,
            default=np.ndarray.tolist,
        )

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Damage undone, precision against recall and at the top, and AP by kind. Saved at any `path`."""
        from matplotlib.figure import Figure  # slow to load, and most callers never plot

        figure = Figure(figsize=(14, 8), layout="constrained")
        axes = figure.subplot_mosaic([["damage", "curve", "top"], ["kinds"] * 3])
        table, kinds = self.table, list(self.planted)
        for method, measures in self.measures.items():
            axes["curve"].plot(*measures.curve, label=method.replace("$", r"\$"))
            axes["damage"].plot(measures.damage_undone)
        axes["damage"].set(title="Damage undone", xlabel="verdicts", ylabel="share of the damage")
        axes["damage"].margins(x=0)
        axes["curve"].set(title="One queue over all scenes", xlabel="recall", ylabel="precision", xlim=(0, 1))
        for name, title, columns in [
            ("top", "The top of each scene's queue", table.drop(columns=[*kinds, "AP", "undone"])),
            ("kinds", "Average precision by kind", table[kinds]),
        ]:
            width = 0.8 / len(columns)
            for number, (_, values) in enumerate(columns.iterrows()):
                axes[name].bar(
                    [at - 0.4 + (number + 0.5) * width for at in range(len(values))], values, width
                )
            axes[name].set(title=title, xticks=range(columns.shape[1]), xticklabels=list(columns))
        for panel in axes.values():
            panel.set_ylim(0, 1.03)
            panel.spines[["top", "right"]].set_visible(False)
        figure.suptitle(self._heading())
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        if path is not None:
            try:
                with written_aside(path) as draft:
                    figure.savefig(draft)
            except ValueError as error:
                raise FixyError(f"Cannot save the plot as {path}: {error}") from error
        return figure

    def _heading(self) -> str:
        return (
            f"Planted errors: {sum(self.planted.values()):,} (scenes: {self.scenes}, boxes: {self.boxes:,}, "
            f"plantings: {self.plantings}, rate: {self.rate:g}, smooth: {self.smooth:g}, seed: {self.seed})"
        )


def _short(kind: str) -> str:
    """So that the table fits a terminal."""
    return kind if kind.startswith("missing") else kind.removesuffix("_label")
