"""Broad, simulated mistakes in the boxes of real label tracks.

Most are drawn from a product of which frames, how the error runs over them, and what is wrong, so that no one
shape of mistake is favoured. The rest are what a labelling tool does to a path.
"""

from dataclasses import replace

import numpy as np

from fiftyone_fixy.geometry import box_fit, transform_boxes, wrap_angle

NOTICEABLE_FIT = 0.7


def _log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _sign(rng):
    return rng.choice([-1, 1])


def _window(rng, time_s, shortest_s=0.05):
    """A slice: the start of the track, its end, or somewhere inside."""
    step_s = np.median(np.diff(time_s))
    length = int(np.clip(round(_log_uniform(rng, shortest_s, 6) / step_s), 1, len(time_s) - 1))
    start = rng.choice([0, len(time_s) - length, rng.integers(len(time_s) - length + 1)], p=[0.1, 0.1, 0.8])
    return slice(start, start + length)


def _course(rng, time_s):
    """A name, and the share of the full error in each box."""
    name = rng.choice(["whole", "stretch", "creep", "swell", "wobble"], p=[0.3, 0.33, 0.17, 0.12, 0.08])
    share = np.zeros(len(time_s))
    part = slice(None)
    if name in ("stretch", "swell") or (name != "whole" and rng.random() < 0.4):
        part = _window(rng, time_s, 0.05 if name == "stretch" else 1)
    along = np.linspace(0, 1, len(share[part]) + 2)[1:-1]
    share[part] = {
        "creep": 1.3 * along[:: rng.choice([1, -1], p=[0.8, 0.2])],
        "swell": 1.3 * np.sin(np.pi * along),
        "wobble": 0.7
        * (rng.normal(size=len(along)) if rng.random() < 0.6 else np.sin(time_s[part] * rng.uniform(3, 12))),
    }.get(name, 1)
    return name, share


def shifted(rng, boxes, share):
    way = np.exp(1j * rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])) * _sign(rng)
    metres = _log_uniform(rng, 0.2, 0.9) * (np.sqrt(boxes[0, 3] * boxes[0, 4]) + 0.3)
    moved = share * metres * way * (np.exp(1j * boxes[:, 6]) if rng.random() < 0.6 else 1)
    boxes[:, :2] += np.column_stack([moved.real, moved.imag])


def lifted(rng, boxes, share):
    boxes[:, 2] += share * _sign(rng) * _log_uniform(rng, 0.2, 0.7) * (boxes[:, 5] + 0.2)


def resized(rng, boxes, share):
    sides = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.7, 0.7, 0], [0.6, 0.6, 0.6]])[
        rng.choice(5, p=[0.25, 0.1, 0.1, 0.2, 0.35])
    ]
    growth = boxes[:, 3:6] * np.expm1(np.outer(share, sides) * _sign(rng) * rng.uniform(0.3, 0.7))
    boxes[:, 3:6] += growth
    if rng.random() < 0.4:  # the floor stays
        boxes[:, 2] += growth[:, 2] / 2
    if rng.random() < 0.25:  # one end stays
        boxes[:, :2] += (
            _sign(rng) * growth[:, :1] / 2 * np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])])
        )


def turned(rng, boxes, share):
    boxes[:, 6] += share * _sign(rng) * _log_uniform(rng, 0.25, 1.57)


def misread(rng, boxes, share):
    """Back to front, crosswise, or with length and width swapped."""
    turn, swap = [(np.pi, False), (np.pi, False), (np.pi / 2, True), (0, True)][rng.integers(4)]
    wrong = share > 0.5
    boxes[wrong, 6] += _sign(rng) * turn
    if swap:
        boxes[wrong, 3:5] = boxes[wrong, 4:2:-1]


def interpolated(rng, boxes, time_s):
    part = _window(rng, time_s, 1.5)
    stride = max(part.stop - part.start - 1, 1)
    keys = np.array([part.start, part.stop - 1])
    if rng.random() < 0.3:
        part, keys = slice(None), np.append(np.arange(0, len(boxes) - 1, stride), len(boxes) - 1)
    boxes[:, 6] = np.unwrap(boxes[:, 6])
    for column in boxes.T:
        column[part] = np.interp(time_s[part], time_s[keys], column[keys])


def frozen(rng, boxes, time_s):
    part = _window(rng, time_s, 0.4)
    boxes[part] = boxes[part.start]


def lagging(rng, boxes, time_s):
    part = _window(rng, time_s, 0.5) if rng.random() < 0.7 else slice(None)
    then_s = time_s[part] + _sign(rng) * _log_uniform(rng, 0.1, 0.8)
    boxes[:, 6] = np.unwrap(boxes[:, 6])
    for column in boxes.T:
        column[part] = np.interp(then_s, time_s, column)


def spun(rng, boxes, time_s):
    part = _window(rng, time_s, 0.6)
    boxes[part, 6] += _sign(rng) * 2 * np.pi * np.linspace(0, 1, part.stop - part.start + 2)[1:-1]


def _mistake(rng, boxes, time_s, poses):
    if rng.random() < 0.35:
        tool = rng.choice([interpolated, frozen, lagging, spun], p=[0.55, 0.2, 0.13, 0.12])
        over_ground = poses is not None and rng.random() < 0.5
        boxes = transform_boxes(boxes, poses) if over_ground else boxes.copy()
        tool(rng, boxes, time_s)
        return tool.__name__, transform_boxes(boxes, np.linalg.inv(poses)) if over_ground else boxes
    (course, share), boxes = _course(rng, time_s), boxes.copy()
    faults = [shifted, lifted, resized, turned, misread]
    chosen = rng.choice(faults, 1 + (rng.random() < 0.15), replace=False, p=[0.37, 0.13, 0.25, 0.13, 0.12])
    for fault in chosen:
        fault(rng, boxes, share)
    return f"{chosen[0].__name__} {course}", boxes


def _sloppy(rng, boxes, time_s):
    """Slips that few would send back: each key frame is drawn a little differently."""
    keys = np.sort(rng.choice(time_s, min(len(time_s), rng.integers(2, 9)), replace=False))
    slips = rng.normal(size=(7, len(keys))).clip(-3, 3) * (rng.random((7, len(keys))) < rng.uniform(0.2, 1))
    if rng.random() < 0.5:
        slips = np.array([np.interp(time_s, keys, slip) for slip in slips]).T
    else:
        slips = slips[:, np.searchsorted(keys, time_s).clip(max=len(keys) - 1)].T
    size = boxes[:, 3:6]
    slips *= np.column_stack([size[:, [1, 1, 2]] * 0.7, size, np.full(len(size), 0.7)])
    slips *= np.repeat(rng.random(4) < [0.5, 0.4, 0.7, 0.4], [2, 1, 3, 1])
    least_fit = rng.uniform(NOTICEABLE_FIT - 0.05, 0.85)
    for scale in (0.16, 0.12, 0.09, 0.07, 0.05, 0.03):
        if box_fit(boxes + scale * slips, boxes).min() > least_fit:
            return boxes + scale * slips
    return boxes


def roughen(scene, rng, rate):
    """The scene with slight slips in about this share of its tracks."""
    boxes, shape = scene.boxes, scene.boxes.shape.copy()
    for identity in np.unique(boxes.identity[scene.human]):
        if rng.random() < rate:
            rows = np.flatnonzero(scene.human & (boxes.identity == identity))
            shape[rows] = _sloppy(rng, shape[rows], scene.frames.time_s[boxes.frame[rows]])
    return replace(scene, boxes=replace(boxes, shape=shape))


def corrupt(scene, rng, rate):
    """The scene with mistakes in about this share of its tracks, and each spoiled identity's kind."""
    boxes, poses = scene.boxes, scene.frames.world_from_frame
    shape, kinds = boxes.shape.copy(), {}
    for identity in np.unique(boxes.identity[scene.human]):
        rows = np.flatnonzero(scene.human & (boxes.identity == identity))
        frames = boxes.frame[rows]
        if len(rows) < 5 or rng.random() > rate or len(set(frames)) < len(rows):
            continue
        for _ in range(5):
            kind, wrong = _mistake(
                rng, shape[rows], scene.frames.time_s[frames], None if poses is None else poses[frames]
            )
            wrong[:, 6] = wrap_angle(wrong[:, 6])
            if box_fit(wrong, shape[rows]).min() < NOTICEABLE_FIT:
                shape[rows], kinds[identity] = wrong, kind
                break
    return replace(scene, boxes=replace(boxes, shape=shape)), kinds
