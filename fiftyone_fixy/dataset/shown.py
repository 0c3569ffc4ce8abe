"""The samples that the App shows, and the part of that choice which is the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import fiftyone as fo
from fiftyone.server.view import get_view

from .provenance import mentions
from .reading.values import Document

# Stages that choose by content. The others may lean on the order, or the ids, that a result gave.
_BY_CONTENT = ("Match", "Filter", "Exists", "Geo")


@dataclass(frozen=True)
class Shown:
    dataset: fo.Dataset
    stages: list[Document]  # of the view bar
    filters: Mapping[str, Any]  # of the sidebar, by path
    extended: Mapping[str, Any]  # the panels' selections, by stage. The grid's sort chooses nothing

    @classmethod
    def of(cls, dataset: fo.Dataset, request: Mapping[str, Any]) -> "Shown":
        """Unlike an operator's own `view`, it keeps the sidebar's filters on a saved view."""
        name = request.get("view_name")
        stages = dataset.load_saved_view(name)._serialize() if name else request.get("view") or []
        extended = (request.get("extended") or {}).items()
        selections = {stage: given for stage, given in extended if given and not stage.endswith(".SortBy")}
        return cls(dataset, stages, request.get("filters") or {}, selections)

    def mentions(self, fields: set[str]) -> bool:
        return mentions([self.stages, self.filters, self.extended], fields)

    def without(self, fields: set[str]) -> "Shown":
        """Less whatever depends on these fields."""
        stages = self.stages
        if mentions(stages, fields):
            stages = [
                stage
                for stage in stages
                if stage["_cls"].rpartition(".")[2].startswith(_BY_CONTENT) and not mentions(stage, fields)
            ]
        filters = {path: chosen for path, chosen in self.filters.items() if not mentions(path, fields)}
        extended = {name: given for name, given in self.extended.items() if not mentions(given, fields)}
        return replace(self, stages=stages, filters=filters, extended=extended)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.stages or self.filters or self.extended)

    def view(self, group_slice: str | None = None) -> fo.DatasetView:
        """On `group_slice` where the same choice can be made there: a camera lacks some of the frames."""
        shown = self._build()
        if shown.media_type != "group" or group_slice in (None, shown.group_slice):
            return shown
        other, everything = self._build(), self.dataset.view()
        other.group_slice, everything.group_slice = group_slice, shown.group_slice
        groups = f"{self.dataset.group_field}.id"
        with_both = set(other.values(groups)).intersection(everything.values(groups))
        return other if with_both == set(shown.values(groups)) else shown

    def _build(self) -> fo.DatasetView:
        chosen = {"stages": self.stages, "filters": self.filters, "extended_stages": dict(self.extended)}
        return get_view(self.dataset, **chosen)
