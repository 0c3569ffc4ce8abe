"""What makes the App ready after a run: indexes to sort by, and the saved view of the queue."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import fiftyone as fo
from fiftyone.core.collections import SampleCollection
from fiftyone.core.utils import to_slug
from pymongo import IndexModel, UpdateMany

from ..errors import FixyError
from .names import RunFields

# Of the 64 indexes that MongoDB allows a collection. The rest are for reviews and the user.
MAX_INDEXES, MAX_WITH_FILTERS = 56, 40  # the second leaves later runs room to sort by their scores


def slice_view(dataset: fo.Dataset, group_slice: str | None) -> fo.DatasetView:
    """Stays on the slice when it is saved. A saved view of groups would open on the default one."""
    view = dataset.view()
    if group_slice not in (None, dataset.default_group_slice):
        return view.select_group_slices(group_slice)
    if group_slice is not None:
        view.group_slice = group_slice
    return view


def queue_view(samples: SampleCollection, key: str, group_slice: str | None) -> fo.DatasetView:
    """One sample for each key frame, best first."""
    view, queue_score = slice_view(samples._root_dataset, group_slice), RunFields(key).queue_score
    return view.match({queue_score: {"$gte": 0}}).sort_by(queue_score, reverse=True, create_index=False)


def check_queue_name(dataset: fo.Dataset, key: str) -> None:
    name = RunFields(key).queue_view
    for saved in dataset._doc.get_saved_views():
        if saved.slug == to_slug(name) and not _shows_queue(saved, key):
            raise FixyError(
                f"The key {key!r} would overwrite the saved view {saved.name!r}. "
                "Choose another key, or rename that view"
            )


def prepare_queue(
    dataset: fo.Dataset, key: str, layout: Mapping[str, Any], severities: Sequence[str]
) -> None:
    """`severities` are further sample fields to sort by. A saved view that is there already is kept."""
    names, group_slice = RunFields(key), layout.get("group_slice")
    _create_indexes(dataset, names, layout.get("scene_field"), severities)
    if group_slice is not None and len(dataset.group_slices) > 1:
        _share_with_groups(dataset, names.queue_score, group_slice)
    if not any(saved.slug == to_slug(names.queue_view) for saved in dataset._doc.get_saved_views()):
        description = "One sample for each suspected mistake, the first to look at first"
        dataset.save_view(names.queue_view, queue_view(dataset, key, group_slice), description=description)


def delete_queue_view(dataset: fo.Dataset, key: str) -> None:
    for saved in dataset._doc.get_saved_views():
        if saved.name == RunFields(key).queue_view and _shows_queue(saved, key):
            dataset.delete_saved_view(saved.name)


def _create_indexes(
    dataset: fo.Dataset, names: RunFields, scene_field: str | None, severities: Sequence[str]
) -> None:
    """The App sorts by a field only while an index lists the sidebar's filters and then that field."""
    collection, scores = dataset._sample_collection, (names.score, names.queue_score)
    present = {tuple(path for path, _ in index["key"]) for index in collection.index_information().values()}
    filtered = [names.issues, *([dataset._handle_db_field(scene_field)] if scene_field else [])]
    wanted: dict[tuple[str, ...], dict[str, Any]] = {(path,): {} for path in (*scores, *severities)}
    # Samples come in the order of the index that finds them, and a drive's frames must not come by score.
    # So an unsorted query gets an index by id, which goes when the run does, and cannot use the partial ones.
    leading = {paths[0] for paths in present if not paths[-1].endswith("_score")}
    wanted |= {(path, "_id", names.score): {} for path in filtered if path not in leading}
    for score, paths in product(scores, [*zip(filtered), tuple(filtered)]):
        wanted[(*paths, score)] = {"partialFilterExpression": {score: {"$gte": 0}}}
    missing = [
        IndexModel(list(paths), **wanted[paths])
        for count, paths in enumerate((paths for paths in wanted if paths not in present), len(present))
        if count < (MAX_INDEXES if len(paths) == 1 else MAX_WITH_FILTERS)
    ]
    if missing:
        collection.create_indexes(missing)  # together, in one pass


def _share_with_groups(dataset: fo.Dataset, queue_score: str, group_slice: str) -> None:
    """The App applies a view to the slice on show, so a key frame's cameras need its place in the queue."""
    collection, group = dataset._sample_collection, dataset.group_field
    queued, others = {queue_score: {"$gte": 0}}, {f"{group}.name": {"$ne": group_slice}}
    updates = [UpdateMany(queued | others, {"$unset": {queue_score: True}})]
    for sample in collection.find(queued | {f"{group}.name": group_slice}, [group, queue_score]):
        siblings = others | {f"{group}._id": sample[group]["_id"]}
        updates.append(UpdateMany(siblings, {"$set": {queue_score: sample[queue_score]}}))
    collection.bulk_write(updates)


def _shows_queue(saved: fo.core.odm.SavedViewDocument, key: str) -> bool:
    return any(f'"{RunFields(key).queue_score}"' in stage for stage in saved.view_stages)
