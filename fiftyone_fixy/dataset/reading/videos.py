"""Plans videos: each is a scene whose frames are documents of their own."""

import math
import os
from collections import Counter
from dataclasses import replace

import fiftyone as fo
import numpy as np
from fiftyone.core.view import make_optimized_select_view

from ...errors import FixyError, pass_option
from .layout import Contents, Layout
from .listing import frame_columns, plan_columns
from .plan import Pipeline, Plan, ScenePlan, Video, ViewStages
from .rig import Rig
from .schema import slice_query
from .values import dig
from .views import samples_in_view, view_stages


def plan_videos(view: fo.DatasetView, layout: Layout, contents: Contents) -> Plan:
    dataset, fps = view._dataset, layout.fps
    videos, frames = dataset._sample_collection, dataset._frame_collection
    if given := [name for name in ("scene_field", "time_field", "pose_field") if getattr(layout, name)]:
        raise FixyError(f"A video is a sequence of its own, timed by its frame rate: leave out {given[0]}")
    layout = replace(layout, fps=None)  # which otherwise says that a time field holds frame numbers
    chosen, scenes = samples_in_view(view, layout.group_slice), []
    edits = _on_frames(view_stages(view, layout).edits, videos.name)
    columns = frame_columns(layout, contents) | {"frame_number": True}
    if view.media_type == "group":
        view = view.select_group_slices(layout.group_slice)
    query = slice_query(dataset, layout.group_slice)
    for video in list(videos.find(query, ["filepath", "metadata.frame_rate"], sort=[("_id", 1)])):
        if chosen is not None and video["_id"] not in chosen:
            continue
        rate = fps or dig(video, "metadata.frame_rate")
        if not rate or not 0 < rate < math.inf:
            raise FixyError(
                f"The frame rate of {video['filepath']!r} is not known. Call dataset.compute_metadata(), or ",
                pass_option("fps"),
            )
        rows = list(frames.find({"_sample_id": video["_id"]}, columns, sort=[("frame_number", 1)]))
        stages, shown = ViewStages(edits), None
        if view._needs_frames():
            pipeline = make_optimized_select_view(view, [str(video["_id"])])._pipeline(frames_only=True)
            filters = [{"$match": {"_id": None}}, {"$unionWith": {"coll": videos.name, "pipeline": pipeline}}]
            stages = ViewStages(edits, filters, filters_choose_samples=True)
            shown = {row["_id"] for row in frames.aggregate([*filters, {"$project": {"_id": True}}])}
        scene = ScenePlan(
            name=f"{os.path.basename(video['filepath'])} ({str(video['_id'])[-6:]})",
            layout=layout,
            contents=contents,
            sequential=True,
            stages=stages,
            rig=Rig(),
            time_s=np.array([row["frame_number"] - 1 for row in rows]) / rate,
            video=Video(video["_id"], video["filepath"], videos.name),
            **plan_columns(frames, rows, shown),
        )
        scenes += [scene] * bool(scene.in_view.any())
    if not scenes:
        raise FixyError("The view is empty: it has no videos with frames")
    return Plan(layout, scenes, [], Counter())


def _on_frames(edits: Pipeline, videos: str) -> Pipeline:
    """A view's stages expect a video that holds its frames, so each frame is lent its video."""
    lookup = {"from": videos, "localField": "_sample_id", "foreignField": "_id", "as": "video"}
    inside = {"$mergeObjects": [{"$first": "$video"}, {"frames": ["$$ROOT"]}]}
    lent: Pipeline = [{"$lookup": lookup}, {"$replaceWith": inside}]
    return [*lent, *edits, {"$replaceWith": {"$first": "$frames"}}] if edits else []
