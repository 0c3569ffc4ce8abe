"""Readies the App for reviewing."""

import fiftyone as fo

from ..dataset.review import workspace
from ..dataset.review.thumbnails import add_thumbnails
from .review import load_review


def create_workspace(
    dataset: fo.Dataset, key: str = "fixy", *, thumbnails: bool = True, save_colors: bool = False
) -> str:
    """Saves a workspace with the queue beside the grid, and returns its name.

    `thumbnails` draws point clouds for the grid's tiles, unless the dataset has such pictures already.
    `save_colors` makes see-through boxes, in which suspects stand out, the dataset's default in the App.
    """
    layout = load_review(dataset, key).current_run().layout
    if thumbnails:
        add_thumbnails(dataset, key, layout)
    if save_colors:
        workspace.save_colours(dataset, key, layout)
    return workspace.save_workspace(dataset, key)
