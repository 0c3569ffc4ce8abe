"""When labels and a detector disagree throughout: which of them is wrong?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...estimate import label_tracks
from ...scene import Scene
from ...tracking import Calibration, associate
from ...tracking.alignment import Alignment
from ...tracking.calibrating import ALIGNING_BOXES, comparable
from ...tracking.label_statistics import LabelProfile
from ...tracking.registration import FEWEST_BOXES, estimate_alignment
from .physics import EMPTY_BOXES, Physics, log_odds

_TELLING = 2.0  # log odds from which the matter is settled
_DRIVES_ASKED = 8  # the fullest
_FITS_BETTER = 0.15  # in mean fit, for a drive to show that the detector can agree with labels as it is


def assign_blame(
    calibration: Calibration, scenes: Sequence[Scene], trusted: Calibration | None = None
) -> Calibration:
    """Takes back each alignment that would only move a detector onto wrong labels.

    The drives' own checks then report those labels. `trusted` is from labels that are known to be sound.
    """
    numbers = {
        calibration.fitted_field(scenes[0], n): n for n, s in enumerate(scenes[0].sources) if not s.human
    }
    usual = {field: trusted.detectors[field].alignment if trusted else Alignment() for field in numbers}
    usual = {field: Alignment() if known.unrelated else known for field, known in usual.items()}
    given = {field: calibration.detectors[field].alignment for field in numbers}
    contested = [field for field in numbers if given[field] and given[field] != usual[field]]
    for field in contested:
        if len(contested) < len(numbers):
            continue  # another detector agrees with the labels
        profile = trusted.profile if trusted else None
        odds = _against_labels(scenes, numbers[field], calibration, usual[field], profile)
        if odds <= -_TELLING:
            continue
        if (
            odds >= _TELLING
            or trusted
            or any(_agrees(scene, numbers[field], given[field]) for scene in scenes)
        ):
            calibration = replace(calibration.aligned(field, usual[field]), profile=profile)
        else:
            calibration = calibration.aligned(field, given[field], disputed=True)
    return calibration


def _against_labels(
    scenes: Sequence[Scene],
    source: int,
    calibration: Calibration,
    usual: Alignment,
    profile: LabelProfile | None,
) -> float:
    """Log odds that it is the labels that are wrong."""
    found, labels = comparable(scenes, source)
    correction, odds = estimate_alignment(labels, found.moved(usual), ALIGNING_BOXES), 0.0
    for scene in sorted(scenes, key=lambda scene: -scene.human.sum())[:_DRIVES_ASKED]:
        if correction and scene.human.any():
            physics = Physics(label_tracks(associate(scene, calibration)), profile)
            if correction.unrelated:
                odds += float(np.nan_to_num(EMPTY_BOXES.curve.at(np.array(physics.empty_share()))))
            else:
                odds += log_odds(physics.cues(correction))
    return odds


def _agrees(scene: Scene, source: int, alignment: Alignment) -> bool:
    """Whether this drive's labels fit the detector better without the alignment."""
    found, labels = comparable([scene], source)
    if len(labels.frame) < FEWEST_BOXES:
        return False
    labels = labels.sample(ALIGNING_BOXES)
    aligned = 0 if alignment.unrelated else labels.fit_to(found.moved(alignment)).mean()
    return bool(labels.fit_to(found).mean() > aligned + _FITS_BETTER)
