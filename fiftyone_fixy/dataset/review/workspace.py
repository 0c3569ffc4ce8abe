"""The App's layout and colours for reviewing."""

from typing import Any

import fiftyone as fo

from ...checks import kinds
from ..names import RunFields
from ..reading import Layout
from ..runs import refresh
from .fields import workspace_name

OPACITY = 0.3  # the App's default fill hides the points inside a box
# For a black background. See-through boxes on one object blend, so a prediction's colour is the weakest.
SUSPECT, PROPOSAL, LABEL, PREDICTION = "#ff2040", "#00ff88", "#3f8fd8", "#5c6673"


def save_workspace(dataset: fo.Dataset, key: str) -> str:
    """One that is already there is kept, with any changes that the user made to it."""
    name = workspace_name(key)
    if not refresh(dataset).has_workspace(name):
        panels = fo.Panel(type="Samples", pinned=True), fo.Panel(type="review", state={"key": key})
        sides = [fo.Space(children=[panel], active_child=panel.component_id) for panel in panels]
        layout = fo.Space(children=sides, orientation="horizontal", sizes=[0.33, 0.67])
        dataset.save_workspace(name, layout, description="Fixy's review queue beside the grid")
    return name


def colours(dataset: fo.Dataset, key: str, layout: Layout) -> dict[str, Any]:
    """A colour scheme, in the App's words, in which suspect boxes stand out from the rest."""
    names = RunFields(key)
    found = filter(None, dataset._sample_collection.distinct(names.issues))
    suspects = [{"value": kind, "color": SUSPECT} for kind in sorted({*kinds(), *found})]
    fields = [
        {
            "path": source.field,
            "colorByAttribute": names.issue,
            "valueColors": [*suspects, {"value": "none", "color": LABEL if source.human else PREDICTION}],
        }
        for source in layout.sources
    ]
    return {"colorBy": "value", "opacity": OPACITY, "fields": [*fields, _proposal_colour(names)]}


def save_colours(dataset: fo.Dataset, key: str, layout: Layout) -> None:
    """Makes them the dataset's default, keeping what it says about other fields."""
    scheme, ours = dataset.app_config.color_scheme or fo.ColorScheme(), colours(dataset, key, layout)
    paths = {field["path"] for field in ours["fields"]}
    scheme.fields = [field for field in scheme.fields or () if field["path"] not in paths] + ours["fields"]
    scheme.color_by, scheme.opacity = ours["colorBy"], ours["opacity"]
    dataset.app_config.color_scheme = scheme
    dataset.save()


def _proposal_colour(names: RunFields) -> dict[str, Any]:
    by_action = [{"value": action, "color": PROPOSAL} for action in ("add", "change")]
    return {
        "path": names.proposals,
        "fieldColor": PROPOSAL,
        "colorByAttribute": "action",
        "valueColors": by_action,
    }
