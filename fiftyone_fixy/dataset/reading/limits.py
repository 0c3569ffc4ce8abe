"""The sizes past which a scene is refused, far above those of any real drive."""

from ...errors import Message, pass_option
from .plan import ScenePlan

MAX_SCENE_FRAMES = 200_000
MAX_SCENE_BOXES = 20_000_000
MAX_FRAME_BOXES = 10_000


def too_long(name: str, limit: int, what: str) -> str:
    return Message(
        f"Scene {name!r} is past the limit of {limit:,} {what}. ", pass_option("scene_field"), " to split it."
    )


def excess(scene: ScenePlan) -> str | None:
    """How the scene passes a limit, if it does."""
    if len(scene) > MAX_SCENE_FRAMES:
        return too_long(scene.name, MAX_SCENE_FRAMES, "frames")
    if scene.n_boxes > MAX_SCENE_BOXES:
        return too_long(scene.name, MAX_SCENE_BOXES, "boxes")
    for source, sizes in zip(scene.layout.sources, scene.box_counts.T, strict=True):
        if sizes.max() > MAX_FRAME_BOXES:
            return (
                f"Sample {scene.sample_ids[sizes.argmax()]} has {sizes.max():,} boxes in {source.field!r}, "
                f"and the limit is {MAX_FRAME_BOXES:,} a frame. "
                "Copy the most confident ones to a field of their own."
            )
    return None
