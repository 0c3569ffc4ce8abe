"""What speaks for and against each deviation: how much better every witness is met once it is taken out."""

from typing import NamedTuple

import numpy as np

from ...geometry import NDArrayFloat, NDArrayInt, wrap_angle
from .deviations import Deviations
from .estimate import Estimate
from .readings import ASPECT_OF, ASPECTS, HEADING, SIZES, TURN, misfit
from .testimony import Testimony

_HALF_TURN_GAIN = 6.0  # in log likelihood, of taking out one sudden reversal


class Measures(NamedTuple):
    """Each has a value for every deviation."""

    inputs: dict[str, NDArrayFloat]  # for the odds, named "topic.measure"
    shown: dict[str, NDArrayFloat]  # by topic: its frames, its range, and each witness's offset in metres
    key: NDArrayInt  # the place, among the deviations' boxes, of the one that shows it best


def measure(estimate: Estimate, found: Deviations) -> Measures:
    motion, line, start, stop = estimate.motion, estimate.motion.line, found.start, found.stop
    boxes, track, worst = stop - start, line.track[start], found.max(found.loss)
    lever = np.ones((7, len(found.slots)))
    lever[SIZES] = motion.size[:, found.slots]
    lever[TURN] = lever[SIZES][0] / 2
    lever *= ASPECT_OF[:, None] == found.aspect[found.owner]

    def mean(values: NDArrayFloat) -> NDArrayFloat:
        return found.sum(values) / boxes

    level = (estimate.level**2 / estimate.doubt)[:, track] * (ASPECT_OF[:, None] == found.aspect)
    sides = found.error[SIZES]
    inputs = {f"error.aspect_{number}": (found.aspect == number) * 1.0 for number in range(len(ASPECTS))}
    inputs |= {
        "error.worst": 10 * worst,
        "error.mean": 10 * mean(found.loss),
        "error.reversed": mean(np.abs(found.error[TURN]) > 2),
        "error.bulk": 5 * mean(np.abs(sides.sum(axis=0))),
        "error.side": 10 * found.max(np.abs(sides).max(axis=0)),
        "error.other": 10 * mean(found.other_loss.clip(max=2)),
        "extent.boxes": boxes * 1.0,
        "extent.seconds": 3 * (line.time_s[stop - 1] - line.time_s[start]),
        "extent.share": boxes / line.count[track],
        "extent.ends": (start == line.first[start]) * 1.0 + (stop - 1 == line.last[start]),
        "extent.whole": found.whole * 1.0,
        "view.blur": mean(motion.blur[found.slots]),
        "view.occlusion": mean(np.nan_to_num(motion.tracks.boxes["occlusion"][found.slots])),
        "view.length": motion.size[0, start],
        "sensors.level": level.sum(axis=0),
        "sensors.plainest_level": level.max(axis=0),
        "view.elongation": motion.elongation[start],
    }
    clarity, shown = found.loss / worst[found.owner], {"extent": boxes * 1.0}
    for topic, said in (("sensors", estimate.sensors), ("sense", estimate.sense)):
        more, gain, shown[topic] = _witness(estimate, found, said, lever)
        inputs |= {f"{topic}.{name}": values for name, values in more.items()}
        clarity += 0.2 * np.tanh(gain / 4)
    more, gain = _physics(estimate, found)
    inputs |= {f"physics.{name}": values * ~found.whole for name, values in more.items()}
    clarity += 0.1 * np.tanh(gain / 8) * ~found.whole[found.owner]
    jump = np.sqrt(((estimate.kink[:, found.slots] * lever) ** 2).sum(axis=0))
    shown["physics"] = np.where(found.whole, np.nan, found.max(jump))
    key = found.best(clarity)
    shown["view"] = motion.tracks.boxes.range_m[found.slots[key]]
    return Measures(inputs, shown, key)


def _witness(
    estimate: Estimate, found: Deviations, said: Testimony, lever: NDArrayFloat
) -> tuple[dict[str, NDArrayFloat], NDArrayFloat, NDArrayFloat]:
    """Its inputs, its gain in each box, and its mean distance from the labels in metres."""
    line, slots, track = estimate.motion.line, found.slots, estimate.motion.line.track[found.start]
    level = line.each(estimate.level)
    # Each of the two layers of error is judged with the other granted.
    reading = said.error[:, slots] - np.where(
        found.whole[found.owner], estimate.error[:, slots], level[:, slots]
    )
    precision = said.precision[:, slots] * (lever > 0)
    before, after = (
        misfit((_axial(r) ** 2 * precision).sum(axis=0)) for r in (reading, reading - found.error)
    )
    front = (said.front[slots] * (np.exp(-1j * found.error[TURN]) - 1)).real / 2
    heard = precision.max(axis=0) > 0
    weight, gain, count = heard * found.loss, before - after + front, found.sum(heard)
    time_s = line.time_s[slots]
    mass = found.sum(weight) + 1e-9

    def mean(values: NDArrayFloat) -> NDArrayFloat:
        return found.sum(values * weight) / mass

    others = line.sum((ASPECTS @ said.precision > 0) * 1.0)[found.aspect, track] - count * ~found.whole
    overall = line.sum(misfit(ASPECTS @ (_axial(said.error - level) ** 2 * said.precision)))
    latest_s, earliest_s = (way * found.max(np.where(heard, way * time_s, -np.inf)) for way in (1, -1))
    inputs = {
        "gain": mean(gain),
        "front": mean(front),
        "left": mean(after),
        "count": count,
        "seconds": 3 * (latest_s - earliest_s).clip(0),
        "cover": mass / found.sum(found.loss),
        "others": others * ~found.whole,
        "elsewhere": (overall[found.aspect, track] - found.sum(before) * ~found.whole + 1) / (others + 1),
        "sharp": mean((precision / estimate.cost[:, slots] ** 2).sum(axis=0)),
    }
    apart = np.sqrt(((said.error[:, slots] * lever) ** 2).sum(axis=0))
    apart = np.where((front > 0) & (np.cos(found.error[TURN]) < 0), 2 * lever[TURN], apart)
    return inputs, gain, np.where(count > 0, mean(apart), np.nan)


def _axial(reading: NDArrayFloat) -> NDArrayFloat:
    """Which end is the front is weighed apart."""
    reading[TURN] = wrap_angle(reading[TURN], np.pi)
    return reading


def _physics(estimate: Estimate, found: Deviations) -> tuple[dict[str, NDArrayFloat], NDArrayFloat]:
    """How much smoother the track is without the error: at each edge and in all, and box by box."""
    line, error, start, stop = estimate.motion.line, estimate.error, found.start, found.stop
    turn = line.step(error[TURN])
    taken = line.kink(np.vstack([error[:TURN], np.cumsum(wrap_angle(turn, np.pi))]))
    taken[SIZES] = error[SIZES]
    before, after = (
        misfit(ASPECTS @ (kink / estimate.kink_sigma) ** 2) for kink in (estimate.kink, estimate.kink - taken)
    )
    gain = before - after
    gain[HEADING] += _HALF_TURN_GAIN * (np.abs(wrap_angle(turn)) > np.pi / 2)
    first, last = line.first[start], line.last[start]
    gained, rough = ((np.cumsum(table, axis=1), table) for table in (gain, before))

    def within(tables: tuple[NDArrayFloat, NDArrayFloat], low: NDArrayInt, high: NDArrayInt) -> NDArrayFloat:
        (summed, table), low = tables, np.maximum(low, first)
        return (
            summed[found.aspect, np.minimum(high, last)]
            - summed[found.aspect, low]
            + table[found.aspect, low]
        )

    edges = within(gained, start - 1, start), within(gained, stop - 1, stop)
    smoother, inside = within(gained, start - 1, stop), within(rough, start - 1, stop)
    rest = (last - first) - (np.minimum(stop, last) - np.maximum(start - 1, first))
    longest_s = np.maximum(*((line.longer_s * line.inner)[slot] for slot in (start, stop - 1)))
    by_box = gain[found.aspect[found.owner], found.slots]
    return {
        "gain": smoother,
        "peak": found.max(by_box),
        "plainer_edge": np.maximum(*edges),
        "fainter_edge": np.minimum(*edges),
        "left": (inside - smoother) / (stop - start + 2),
        "elsewhere": (within(rough, first, last) - inside + 1) / (rest + 2),
        "gap": (longest_s / estimate.motion.step_s - 1).clip(0),
    }, by_box
