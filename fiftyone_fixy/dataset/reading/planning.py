"""Plans a run. Every fault in the input is found here, before anything is written."""

from dataclasses import replace

import fiftyone as fo
from bson import ObjectId

from ...errors import FixyError, Mention, Message, pass_option
from .layout import Contents, Layout
from .limits import excess
from .listing import NO_SCENE, NO_TIME, Listing
from .mixups import check_scene_field
from .plan import Plan, ScenePlan, ViewStages
from .schema import LEGACY_SETTING, check_fields, choose_slice, slice_query, viewer_settings
from .survey import survey
from .videos import plan_videos
from .views import as_view, samples_in_view, view_stages, with_dynamic_groups

CUBOIDS = Contents()


def plan_scenes(
    samples: fo.Dataset | fo.DatasetView,
    layout: Layout,
    contents: Contents = CUBOIDS,
    *,
    whole_dataset: bool = False,
) -> Plan:
    """The scenes that a dataset or view touches, each with all its frames.

    `whole_dataset` puts every sample and box in view, but keeps edits such as `map_labels`.
    Labels that are not 3D boxes may be on any media, and checking them is left to the caller.
    """
    view = as_view(samples)
    dataset, boxes_3d = view._dataset, contents.dimensions == 3
    if contents.in_video:
        return plan_videos(view, layout, contents)
    layout = with_dynamic_groups(view, layout)
    check_fields(dataset, layout, boxes_3d)
    check_scene_field(dataset, layout)
    layout = replace(layout, group_slice=choose_slice(view, layout, boxes_3d))
    stages = view_stages(view, layout)
    if whole_dataset:
        stages = ViewStages(stages.edits)
    chosen = None if whole_dataset else samples_in_view(view, layout.group_slice)
    listing = Listing(dataset, layout, contents, stages, chosen, strict=not whole_dataset)
    scenes = listing.scenes() if chosen is None or chosen else []
    if whole_dataset:  # a scene that the user's view avoids must not stop the run
        scenes = [scene for scene in scenes if not excess(scene)]
    plan = Plan(listing.layout, scenes, listing.notes, +listing.counts)
    _check_frames(plan, dataset.name if chosen is None else None)
    check_scene_field(dataset, layout, scenes)
    plan.notes.extend(_order_notes(plan))
    if not boxes_3d:
        return plan

    if not any(scene.n_boxes for scene in scenes):
        raise FixyError(f"The samples hold no boxes in {' or '.join(repr(s.field) for s in layout.sources)}")
    others = None if chosen is None else slice_query(dataset, layout.group_slice)
    layout, notes = survey(dataset._sample_collection, scenes, others)
    if layout.group_slice is not None:
        notes.insert(0, f"Read the slice {layout.group_slice!r}.")
    legacy_app = fo.app_config.plugins.get("3d", {}).get(LEGACY_SETTING)
    if legacy_app and LEGACY_SETTING not in viewer_settings(dataset):
        notes.append(
            f"Your App's {LEGACY_SETTING} draws boxes half a width aside from where they were read. "
            'If they are right as drawn, set it in dataset.app_config.plugins["3d"] too.'
        )
    rig = replace(scenes[0].rig, sensor_frame=layout.sensor_frame)
    scenes = [replace(scene, layout=layout, rig=rig) for scene in scenes]
    return Plan(layout, scenes, plan.notes + notes, plan.counts)


def plan_one_scene(
    dataset: fo.Dataset, layout: Layout, *, sample_id: str | None = None, name: str | None = None
) -> ScenePlan:
    """The scene that holds a sample, or has a name, with all of it in view. The layout is a plan's."""
    dataset = dataset._dataset
    check_fields(dataset, layout, boxes_3d=False)
    if sample_id is not None and not ObjectId.is_valid(sample_id):
        raise FixyError(f"{sample_id!r} is not a sample id")
    chosen = {ObjectId(sample_id)} if sample_id is not None else None
    listing = Listing(dataset, layout, CUBOIDS, ViewStages(), chosen)
    if name is not None and chosen is None:
        scenes = [scene for scene in listing.scenes(listing.keys_named(name)) if scene.name == name]
    else:
        scenes = listing.scenes()
    if not scenes:
        wanted = f"named {name!r}" if chosen is None else f"with the sample {sample_id}"
        raise FixyError(f"The dataset {dataset.name!r} has no scene {wanted}")
    return replace(scenes[0], in_view=scenes[0].in_view | True)


def _check_frames(plan: Plan, whole_dataset_name: str | None) -> None:
    layout = plan.layout
    if not plan.scenes:
        what = f"dataset {whole_dataset_name!r}" if whole_dataset_name else "view"
        where = f" in the slice {layout.group_slice!r}" if layout.group_slice else ""
        raise FixyError(f"The {what} is empty: it has no samples{where}")
    for argument, lacking in (("scene_field", NO_SCENE), ("time_field", NO_TIME)):
        if plan.counts[lacking] == plan.n_samples:
            raise FixyError(
                Mention(argument, getattr(layout, argument)),
                " is empty on every sample. Choose another field, or ",
                pass_option(argument, None),
                " to check each frame on its own.",
            )
    for scene in plan.scenes:
        if problem := excess(scene):
            raise FixyError(problem)


def _order_notes(plan: Plan) -> list[str]:
    layout = plan.layout
    if not any(scene.sequential for scene in plan.scenes):
        given = {"scene_field": layout.has_scenes, "time_field": layout.time_field}
        if lacking := [argument for argument, value in given.items() if not value]:
            advice = Message.joined(" and ", [pass_option(lacking[0]), *map(Mention, lacking[1:])])
            return [Message("Only the per-frame checks ran. ", advice, " to follow objects across frames.")]
    elif not layout.has_scenes:
        return [
            Message(
                "No ",
                Mention("scene_field"),
                f": long pauses in {layout.time_field!r} were taken to separate the drives.",
            )
        ]
    return []
