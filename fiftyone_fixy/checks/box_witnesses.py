"""Weighing independent readings of a box's error against the chance that there is none."""

from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from ..geometry import Array
from .box_errors import FLIP, TURN, UP
from .spread import log_student

# Errors that matter come in every size: log-normal about a typical one, of either sign.
_STEPS = np.arange(-1.5, 2.6, 0.5)
_MULTIPLES = np.concatenate([np.exp(0.6 * _STEPS), -np.exp(0.6 * _STEPS)])
_LOG_SHARES = np.tile(-(_STEPS**2) / 2 - np.log(2 * np.exp(-(_STEPS**2) / 2).sum()), 2)
_BLUR = 0.15
_FADING = 0.05
_CHANNEL_CHANCE = np.array([0.3, 0.3, 0.1, 0.25, 0.2, 0.15, 0.25, 0.1])


class Witness(NamedTuple):
    """A reading of each of m runs' error in each channel, NaN where it has none, and its usual noise."""

    value: Array  # (m, 8)
    scale: Array
    degrees: float = 4.0  # fewer for heavier tails

    @classmethod
    def on(cls, channels: slice, value: Array, scale: Array, degrees: float) -> Self:
        full = np.full((2, len(value), 8), np.nan)
        full[0, :, channels], full[1, :, channels] = value, scale
        return cls(full[0], full[1], degrees)


def weigh(panels: list[list[Witness]], size: Array) -> tuple[list[Array], Array]:
    """What each panel of witnesses adds to the log odds of a mistake, and the (m, 8) error they point to."""
    typical = np.full((len(size), 8), 0.33)
    typical[:, :UP] = np.maximum(0.3 * np.sqrt(size[:, 0] * size[:, 1]), 0.45)[:, None]
    typical[:, UP], typical[:, TURN] = (
        np.maximum(0.35 * size[:, 2], 0.4),
        np.where(size[:, 0] > 1.5 * size[:, 1], 0.5, 0.9),
    )
    error = (typical[..., None] * _MULTIPLES).astype(np.float32)
    error[:, TURN] = error[:, TURN].clip(-np.pi / 2, np.pi / 2)
    error[:, FLIP] = 1
    ratio = np.zeros_like(error) + _LOG_SHARES.astype(np.float32)
    totals, pull, precision = [np.zeros(len(size))], np.zeros_like(typical), np.full_like(typical, 1e-9)
    for panel in panels:
        before = ratio.copy()
        for value, scale, degrees in panel:
            heard = np.nonzero(~np.isnan(value + scale))
            reading, noise, truth = (
                value[heard].astype(np.float32),
                scale[heard].astype(np.float32),
                error[heard],
            )
            miss = reading[:, None] - truth
            turning = heard[1] == TURN
            miss[turning] = (miss[turning] + np.pi / 2) % np.pi - np.pi / 2
            mistaken = log_student(miss, np.hypot(noise[:, None], _BLUR * truth), degrees)
            ratio[heard] += mistaken - log_student(reading, noise, degrees)[:, None]
        if panel is panels[0]:
            # A mistake that fades in and out leaves the track itself with nothing to say.
            ratio = np.logaddexp(
                ratio + np.float32(np.log(1 - _FADING)), before + np.float32(np.log(_FADING))
            )
        peak = ratio.max(axis=2)
        by_channel = (
            peak
            + np.log(np.exp(ratio - peak[..., None]).sum(axis=2))
            + np.log(_CHANNEL_CHANCE / (1 - _CHANNEL_CHANCE))
        )
        # At least one channel is wrong: the product over channels, less the case that none is.
        any_wrong = np.logaddexp(0, by_channel.astype(float)).sum(axis=1).clip(1e-12)
        totals.append(
            any_wrong + np.log(-np.expm1(-any_wrong)) - np.log(1 / np.prod(1 - _CHANNEL_CHANCE) - 1)
        )

    likeliest = np.take_along_axis(error, ratio.argmax(axis=2)[..., None], axis=2)[..., 0]
    for value, scale, _ in (witness for panel in panels for witness in panel):
        miss = value - likeliest
        miss[:, TURN] = (miss[:, TURN] + np.pi / 2) % np.pi - np.pi / 2
        weight = np.nan_to_num(1 / (scale**2 + (miss / 2) ** 2))
        pull, precision = pull + weight * np.nan_to_num(miss), precision + weight
    wrong = by_channel >= np.minimum(by_channel.max(axis=1, keepdims=True), 0)
    estimate = likeliest + pull / precision
    # Where one of a pair is off, a smaller error in the other is part of the same mistake.
    wrong[:, :UP] = wrong[:, :UP].any(axis=1, keepdims=True)
    shifts = np.array([[w.value[:, :UP], w.scale[:, :UP]] for panel in panels for w in panel])
    weight = np.nan_to_num(0 * shifts[:, 0] + shifts[:, 1] ** -2.0)
    estimate[:, :UP] = (weight * np.nan_to_num(shifts[:, 0])).sum(axis=0) / (1e-9 + weight.sum(axis=0))
    return list(np.diff(totals, axis=0)), np.where(wrong, estimate, 0.0)
