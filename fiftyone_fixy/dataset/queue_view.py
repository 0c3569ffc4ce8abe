"""What makes the App ready after a run: indexes to sort by, and the saved view of the queue."""

from collections.abc import Sequence

import fiftyone as fo
from fiftyone.core.collections import SampleCollection
from fiftyone.core.utils import to_slug
from pymongo import IndexModel

from ..errors import FixyError
from .names import RunFields


def queue_view(samples: SampleCollection, key: str, group_slice: str | None) -> fo.DatasetView:
    """One sample for each key frame, best first."""
    dataset, queue_score = samples._root_dataset, RunFields(key).queue_score
    view = dataset.view()
    # A saved view forgets its slice and opens on the default one.
    if group_slice not in (None, dataset.default_group_slice):
        view = view.select_group_slices(group_slice)
    elif group_slice is not None:
        view.group_slice = group_slice
    return view.match({queue_score: {"$gte": 0}}).sort_by(queue_score, reverse=True, create_index=False)


def check_queue_name(dataset: fo.Dataset, key: str) -> None:
    name = RunFields(key).queue_view
    for saved in dataset._doc.get_saved_views():
        if saved.slug == to_slug(name) and not _shows_queue(saved, key):
            raise FixyError(
                f"The key {key!r} would overwrite the saved view {saved.name!r}. "
                "Choose another key, or rename that view"
            )


def save_queue_view(dataset: fo.Dataset, key: str, group_slice: str | None) -> None:
    """One that is already there is kept, with any changes that the user made to it."""
    name = RunFields(key).queue_view
    if not any(saved.slug == to_slug(name) for saved in dataset._doc.get_saved_views()):
        description = "One sample for each suspected mistake, the likeliest first"
        dataset.save_view(name, queue_view(dataset, key, group_slice), description=description)


def delete_queue_view(dataset: fo.Dataset, key: str) -> None:
    for saved in dataset._doc.get_saved_views():
        if saved.name == RunFields(key).queue_view and _shows_queue(saved, key):
            dataset.delete_saved_view(saved.name)


def create_indexes(dataset: fo.Dataset, paths: Sequence[str]) -> None:
    """The App's "Sort by" lists only indexed fields. Made together, they take one pass."""
    collection = dataset._sample_collection
    indexed = {
        index["key"][0][0] for index in collection.index_information().values() if len(index["key"]) == 1
    }
    if missing := [IndexModel(path) for path in paths if path not in indexed]:
        collection.create_indexes(missing)


def _shows_queue(saved: fo.core.odm.SavedViewDocument, key: str) -> bool:
    return any(f'"{RunFields(key).queue_score}"' in stage for stage in saved.view_stages)
