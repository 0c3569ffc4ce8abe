"""The App's layout and colours for reviewing."""

from typing import Any

import fiftyone as fo

from ..names import RunFields
from ..reading import Layout
from ..runs import refresh
from .fields import workspace_name

OPACITY = 0.3  # the App's default fill hides the points inside a box


def save_workspace(dataset: fo.Dataset, key: str) -> str:
    """One that is already there is kept, with any changes that the user made to it."""
    name = workspace_name(key)
    if not refresh(dataset).has_workspace(name):
        panels = fo.Panel(type="Samples", pinned=True), fo.Panel(type="review", state={"key": key})
        sides = [fo.Space(children=[panel], active_child=panel.component_id) for panel in panels]
        layout = fo.Space(children=sides, orientation="horizontal", sizes=[0.33, 0.67])
        dataset.save_workspace(name, layout, description="Fixy's review queue beside the grid")
    return name


def colours(key: str, layout: Layout) -> dict[str, Any]:
    """Arguments for a colour scheme in which an object keeps its colour from frame to frame."""
    names = RunFields(key)
    fields = [{"path": source.field, "colorByAttribute": names.track} for source in layout.sources]
    fields.append({"path": names.proposals, "colorByAttribute": "action"})
    return {"color_by": "value", "opacity": OPACITY, "fields": fields}


def save_colours(dataset: fo.Dataset, key: str, layout: Layout) -> None:
    """Makes them the dataset's default, keeping what it says about other fields."""
    scheme, ours = dataset.app_config.color_scheme or fo.ColorScheme(), colours(key, layout)
    paths = {field["path"] for field in ours["fields"]}
    scheme.fields = [field for field in scheme.fields or () if field["path"] not in paths] + ours["fields"]
    scheme.color_by, scheme.opacity = ours["color_by"], ours["opacity"]
    dataset.app_config.color_scheme = scheme
    dataset.save()
