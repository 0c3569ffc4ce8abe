"""A bendy bus, a tram or a lorry, to which one source gives one box and the other a box for each part."""

import numpy as np

from ..geometry import HEIGHT, LENGTH, WIDTH, YAW, NDArrayFloat, NDArrayInt, X, Y, ground_position, sum_by
from .bundlers import overlapping_pairs

_LEAST_LENGTH_M, _LEAST_HEIGHT_M = 8.0, 2.2  # two cars in one box are a mistake
_BEND_RAD = 0.5
_OVERHANG_M = 1.5  # how far a part may reach past the whole's end
_FILLED = (0.75, 1.2)  # the parts' lengths together, over the whole's


def parts_of_wholes(
    shape: NDArrayFloat, frame: NDArrayInt, wholes: NDArrayInt, parts: NDArrayInt
) -> tuple[NDArrayInt, NDArrayInt]:
    """Pairs of rows, where two or more of `parts` lie end to end and fill one of `wholes`."""
    wholes = wholes[(shape[wholes, LENGTH] > _LEAST_LENGTH_M) & (shape[wholes, HEIGHT] > _LEAST_HEIGHT_M)]
    if not len(wholes):
        return wholes, wholes
    i, j, _ = overlapping_pairs(shape, frame, wholes, parts[shape[parts, HEIGHT] > _LEAST_HEIGHT_M])
    offset = ground_position(shape[j] - shape[i]) * np.exp(-1j * shape[i, YAW])
    inside = np.abs(offset.real) + shape[j, LENGTH] / 2 < shape[i, LENGTH] / 2 + _OVERHANG_M
    inside &= np.abs(offset.imag) < shape[i, WIDTH] / 2
    inside &= np.abs(np.sin(shape[j, YAW] - shape[i, YAW])) < _BEND_RAD
    i, j, along = i[inside], j[inside], offset.real[inside]
    filled = sum_by(i, shape[j, LENGTH], len(shape))[i] / shape[i, LENGTH]
    # Parts that lie end to end balance about the whole's centre, where twins on one end do not.
    balance = sum_by(i, along * shape[j, LENGTH], len(shape))[i] / shape[i, LENGTH] ** 2
    whole = (np.bincount(i)[i] > 1) & (filled > _FILLED[0]) & (filled < _FILLED[1]) & (np.abs(balance) < 0.15)
    return i[whole], j[whole]


def cut_like(boxes: NDArrayFloat, others: NDArrayFloat) -> NDArrayFloat:
    """(n, 7) boxes, moved along their own axes and cut or stretched to end where the others do."""
    heading, cut = np.exp(1j * boxes[:, YAW]), boxes.copy()
    step = (ground_position(others - boxes) / heading).real * heading
    cut[:, X], cut[:, Y], cut[:, LENGTH] = boxes[:, X] + step.real, boxes[:, Y] + step.imag, others[:, LENGTH]
    return cut
