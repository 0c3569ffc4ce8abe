"""One rigid object for each chain of clusters. One view often mistakes its class or its axis."""

import numpy as np

from ...geometry import HEIGHT, LENGTH, WIDTH, YAW, Z, ground_position, nearby_pairs
from ...geometry.arrays import NDArrayComplex, NDArrayFloat, NDArrayInt
from ...loa import Groups
from ...sensors.completion import ClassSizes, class_costs, grown_centre

NEIGHBOURS = np.arange(-4, 5)[:, None]  # sightings
HEADING_S, PLACE_S = 1.0, 0.5  # how long each stays about the same
MOVING_MPS = 2.5
TRAVEL_COST = 3.0  # log odds against an object moving sideways
MOSTLY_SEEN = 0.85  # of its class's side: then the points say more than the class does
FRINGE_M = 0.25  # mirrors, stray points and a rough heading widen what is seen
LARGEST = np.array([[2.0], [1.3], [1.3]])  # times the usual; more is something beside or above it
ROW_M = 15.0  # objects this near to each other are parked the same way


def rigid_boxes(
    chains: Groups, part: NDArrayFloat, sensor: NDArrayComplex, classes: ClassSizes
) -> tuple[NDArrayFloat, NDArrayInt]:
    """Each box's (m, 7) shape and its row in `classes`, from the (m, 7) part of it that was seen."""
    boxes, chain = chains.boxes, chains.group
    turn = boxes.scene.world[boxes.rows, YAW] - boxes.yaw  # from each frame to the world
    velocity = _path(chains, boxes.world_position, boxes.confidence, HEADING_S)[1] * np.exp(-1j * turn)
    moving = np.abs(velocity) > MOVING_MPS

    plain = boxes.confidence * part[:, LENGTH:HEIGHT].max(axis=1) ** 2
    votes = plain * (np.exp(4j * part[:, YAW]) + moving * np.exp(4j * np.angle(velocity))) * np.exp(4j * turn)
    near, weight, _ = _window(chains, HEADING_S)
    axis = np.unwrap(np.angle((weight * votes[near]).sum(axis=0))) / 4 - turn
    seen = np.where(np.cos(2 * (part[:, YAW] - axis)) > 0, part.T[[LENGTH, WIDTH]], part.T[[WIDTH, LENGTH]])
    middle = (ground_position(part) - sensor) * np.exp(-1j * axis)
    low, high = (np.array([middle.real, middle.imag]) + side * seen / 2 for side in (-1, 1))

    sideways = moving * np.sin(np.angle(velocity) - axis - np.array([[0], [np.pi / 2]])) ** 2
    cost = class_costs(low, high, part[:, HEIGHT], classes).clip(max=12) + TRAVEL_COST * sideways[:, None]
    total = np.add.reduceat((cost * boxes.confidence).reshape(-1, len(chain)), chains.starts, axis=1)
    way, kind = np.divmod(total.argmin(axis=0)[chain], len(classes.share))
    seen = np.vstack([np.where(way, seen[::-1], seen), part[:, HEIGHT]])
    most = np.array([chains.median(np.maximum(side, side[near[3:6]].max(axis=0)))[chain] for side in seen])
    usual = classes.size[kind].T
    size = np.where(most > MOSTLY_SEEN * usual, np.maximum(most - FRINGE_M, (most + 2 * usual) / 3), usual)
    size = size.clip(max=LARGEST * usual)

    centre = sensor + grown_centre(low, high, np.where(way, size[1::-1], size[:2])) * np.exp(1j * axis)
    # A part with one whole side places its object. Any other may have lost its near end behind something.
    whole = ((seen[:2] / size[:2]).max(axis=0) / MOSTLY_SEEN).clip(max=1) ** 6
    place = boxes.world_position + (centre - ground_position(boxes.shape)) * np.exp(1j * turn)
    on_path = _path(chains, place, whole * boxes.confidence, PLACE_S)[0]
    centre += (1 - whole * boxes.confidence) * (on_path - place) * np.exp(-1j * turn)
    yaw = axis + way * np.pi / 2
    forward = moving * np.cos(np.angle(velocity) - yaw) + _like_neighbours(chains, yaw)
    yaw += np.pi * (chains.sum(forward) < 0)[chain]
    z = part[:, Z] + (size[2] - part[:, HEIGHT]) / 2
    return np.column_stack([centre.real, centre.imag, z, *size, yaw]), kind


def _window(chains: Groups, span_s: float) -> tuple[NDArrayInt, NDArrayFloat, NDArrayFloat]:
    """(neighbours, m) each: their places, their weights, and their times from each box's."""
    wanted = np.arange(len(chains.group)) + NEIGHBOURS
    near, time_s = wanted.clip(0, len(chains.group) - 1), chains.boxes.time_s
    own, since_s = (near == wanted) & (chains.group[near] == chains.group), time_s[near] - time_s
    return near, own * np.exp(-((since_s / span_s) ** 2) / 2), since_s


def _path(
    chains: Groups, position: NDArrayComplex, trust: NDArrayFloat, span_s: float
) -> tuple[NDArrayComplex, NDArrayComplex]:
    """The place and velocity at each box, by a line through its neighbours."""
    near, weight, since_s = _window(chains, span_s)
    weight = weight * trust[near]
    weight /= weight.sum(axis=0)
    middle_s, middle = (weight * since_s).sum(axis=0), (weight * position[near]).sum(axis=0)
    lever = weight * (since_s - middle_s)
    velocity = (lever * (position[near] - middle)).sum(axis=0) / ((lever * since_s).sum(axis=0) + 1e-4)
    return middle - velocity * middle_s, velocity


def _like_neighbours(chains: Groups, yaw: NDArrayFloat) -> NDArrayFloat:
    """A faint vote for this end being the front, from the labels in the same row."""
    scene, boxes = chains.boxes.scene, chains.boxes
    labels, place = scene.shape[scene.human], ground_position(boxes.shape)
    i, j = nearby_pairs(place, boxes.frame, ground_position(labels), scene.frame[scene.human], ROW_M)
    aside_m = ((ground_position(labels[j]) - place[i]) * np.exp(-1j * yaw[i])).imag
    return np.bincount(i, np.cos(labels[j, YAW] - yaw[i]) ** 3 / (10 + 10 * aside_m**2), len(yaw)).astype(
        float
    )
