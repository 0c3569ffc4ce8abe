"""The assertions that any detector should satisfy."""

from collections.abc import Iterator

import numpy as np

from ..errors import FixyError
from ..geometry import NDArrayBool, NDArrayFloat
from .frames import Frame, Window
from .hits import Assertion, Drop, Hit
from .overlap import box_iou, near_pairs
from .presence import BRIEF_S, Blip, Gap, blips, box_seen_from, fill, gaps

_SAME_PLACE_IOU = 0.3
_DUPLICATE_IOU = 0.5
_SAME_DEPTH_SHARE = 1 / 3  # of the taller box's height
_IMAGE_MARGIN = 0.005
_IMAGE_STEP_S = 0.25  # between images further apart, a box that moves cannot be followed


def flicker(max_gap_s: float = BRIEF_S, fill_from: float = 0.7, name: str = "flicker") -> Assertion:
    """Present, absent for at most `max_gap_s`, then present. Fires where the box is absent.

    The severity is the share of the frames around the gap that hold the object. The correction
    fills the box in from its neighbours if that share reaches `fill_from`: what is seen more
    rarely tends to be a ghost.
    """

    def check(window: Window) -> Iterator[Hit]:
        for gap in gaps(window, "track", max_gap_s):
            added = fill(gap, window.now)
            if added.box is None or _occupied(np.asarray(added.box), window.now):
                continue
            if _jumps(window) and not _stayed(gap):
                continue
            last_s, next_s = gap.before[0].time_s, gap.after[0].time_s
            held = [
                gap.identity in frame.rows_by()
                for frame in window.frames
                if 0 <= max(last_s - frame.time_s, frame.time_s - next_s) <= max_gap_s
            ]
            share = sum(held) / len(held)
            reason = (
                f"{added.label} vanishes for {gap.duration_s:.2g} s and comes back; "
                f"it is in {sum(held)} of the {len(held)} frames around the gap"
            )
            edits = [added] if share >= fill_from else []
            yield Hit(share, reason=reason, edits=edits, neighbours=added.like, absent=added)

    return Assertion(check, name, 2 * max_gap_s, 2 * max_gap_s, gap_s=max_gap_s)


def appear(max_life_s: float = BRIEF_S, name: str = "appear") -> Assertion:
    """Absent, present for at most `max_life_s`, then absent. Abstains at the edge of an image.

    The severity is 1 over the number of frames it lasts. The correction drops the box.
    """

    def check(window: Window) -> Iterator[Hit]:
        output = window.now.output
        for blip in blips(window, "track", max_life_s):
            if blip.alone and output.box is not None and _from_nowhere(blip, _jumps(window)):
                reason = f"{output.label[blip.rows[0]]} appears for only {blip.duration_s:.2g} s"
                yield Hit(1 / len(blip.frames), blip.rows, reason, [Drop(row) for row in blip.rows])

    return Assertion(check, name, 2 * max_life_s, 2 * max_life_s, gap_s=max_life_s)


def _occupied(box: NDArrayFloat, frame: Frame) -> bool:
    """Whether another track's box is in that very place, so that the tracker erred, not the model."""
    boxes = frame.output.box
    if boxes is None or not len(boxes):
        return False
    near = boxes[near_pairs(box[None], boxes)[1]]
    return bool(len(near)) and box_iou(np.tile(box, (len(near), 1)), near).max() > _SAME_PLACE_IOU


def _jumps(window: Window) -> bool:
    """Whether these are images, and too few a second for the tracker's word alone."""
    box, frames = window.now.output.box, window.frames
    span_s = frames[-1].time_s - frames[0].time_s
    return box is not None and box.shape[1] == 4 and span_s > _IMAGE_STEP_S * (len(frames) - 1)


def _stayed(gap: Gap) -> bool:
    before, after = (np.asarray(frame.output.box)[[row]] for frame, row in (gap.before, gap.after))
    return bool(box_iou(before, after)[0] > _SAME_PLACE_IOU)


def _from_nowhere(blip: Blip, jumps: bool) -> bool:
    for own, beside in ((blip.frames[0], blip.before), (blip.frames[-1], blip.after)):
        box = box_seen_from(beside, (own, own.rows_by()[blip.identity][0]))
        if box is None or _occupied(box, beside):
            return False
        if len(box) == 4 and min(*box[:2], *(1 - box[:2] - box[2:])) < _IMAGE_MARGIN:
            return False
        if jumps and beside.rows_by().keys() - own.rows_by().keys():  # a lost track may be this object
            return False
    return True


def multibox(min_iou: float = 0.3, name: str = "multibox") -> Assertion:
    """Three or more boxes that each overlap the others by `min_iou`.

    In images their bottom edges must be close too, since a row of parked cars overlaps in earnest.
    The severity is their mean IoU. The correction drops each that a surer one overlaps by half or more.
    """
    if not 0 < min_iou <= 1:
        raise FixyError(f"min_iou must lie above 0 and at most at 1, not {min_iou!r}")

    def check(window: Window) -> Iterator[Hit]:
        output = window.now.output
        if output.box is None or len(output) < 3:
            return
        first, second = near_pairs(output.box, output.box)
        paired = (first < second) & _at_one_depth(output.box[first], output.box[second])
        first, second = first[paired], second[paired]
        if len(first) < 3:
            return
        overlaps: dict[int, dict[int, float]] = {}
        for i, j, iou in zip(first, second, box_iou(output.box[first], output.box[second]), strict=True):
            if iou >= min_iou:
                overlaps.setdefault(int(i), {})[int(j)] = overlaps.setdefault(int(j), {})[int(i)] = iou
        free = set(overlaps)
        surest_first = np.argsort(-output.confidence, kind="stable").tolist()
        for best in surest_first:
            if best not in free:
                continue
            around = free & overlaps[best].keys()
            if extra := sorted(row for row in around if not around.isdisjoint(overlaps[row])):
                free -= {best, *extra}
                iou = float(np.mean([overlaps[best][row] for row in extra]))
                reason = (
                    f"{len(extra) + 1} boxes lie on one {output.label[best]}, with a mean IoU of {iou:.2f}"
                )
                kept = [best]
                for row in sorted(extra, key=surest_first.index):
                    if all(overlaps[row].get(surer, 0) < _DUPLICATE_IOU for surer in kept):
                        kept.append(row)
                yield Hit(iou, [best, *extra], reason, [Drop(row) for row in extra if row not in kept])

    return Assertion(check, name)


def _at_one_depth(first: NDArrayFloat, second: NDArrayFloat) -> NDArrayBool:
    """Row by row. In an image, an object further away meets the ground higher up."""
    if first.shape[1] != 4:
        return np.ones(len(first), bool)
    apart = np.abs(first[:, 1] + first[:, 3] - second[:, 1] - second[:, 3])
    return apart <= _SAME_DEPTH_SHARE * np.maximum(first[:, 3], second[:, 3])
