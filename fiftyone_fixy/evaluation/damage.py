"""How far labels are from the true ones, and how much of that each confirmed fix undoes."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, NDArrayObject, box_fit
from ..scene import Proposal, Scene
from ..tracking.bundlers import overlapping_pairs
from ..tracking.calibration import fold
from ..tracking.pairing import greedy_pairs

ID_DAMAGE = 1.0  # a wrong id costs as much as one wrong box, as in the CLEAR MOT measures

Box = tuple[str, Sequence[float]]  # a folded class and a shape
Counted = Callable[[NDArrayObject, NDArrayFloat], NDArrayBool]  # which of some classes and shapes matter


class Repair:
    """One scene's spoiled labels, as an auditor's fixes change them.

    A true box costs what its label lacks in fit, all of it under the wrong class. A label on nothing costs 1.
    """

    def __init__(self, clean: Scene, spoiled: Scene, counted: Counted) -> None:
        self._truth, self._labels, self._counted = _by_sample(clean), _by_sample(spoiled), counted
        self._edited: set[str] = set()
        self.damage_at_first = self._damage(
            [s for s, boxes in self._truth.items() if boxes != self._labels[s]]
        )

    def afresh(self) -> "Repair":
        """A copy to which no fix has been applied, as long as none has been to this one."""
        twin = copy(self)
        vars(twin).update(
            _labels={sample: dict(boxes) for sample, boxes in self._labels.items()}, _edited=set()
        )
        return twin

    def _damage(self, samples: Sequence[str]) -> float:
        (true_frame, true_class, true_shape), (frame, label, shape) = (
            self._columns(boxes, samples) for boxes in (self._truth, self._labels)
        )
        both = np.vstack([true_shape, shape])
        i, j, _ = overlapping_pairs(
            both,
            np.append(true_frame, frame),
            np.arange(len(true_frame)),
            np.arange(len(true_frame), len(both)),
        )
        fit = np.ones(len(i))
        differs = (both[i] != both[j]).any(axis=1)
        fit[differs] = box_fit(both[i[differs]], both[j[differs]])
        chosen = greedy_pairs(i, j, fit)
        agree = true_class[i[chosen]] == label[j[chosen] - len(true_frame)]
        return float(len(true_frame) - fit[chosen] @ agree + len(frame) - len(chosen))

    def apply(self, proposals: Sequence[Proposal]) -> float:
        """The damage that this undoes. As in review, a fix is left out if an earlier one edited its boxes."""
        targets = {proposal.target.label_id for proposal in proposals if proposal.target}
        if not proposals or targets & self._edited:
            return 0.0
        samples = sorted({proposal.sample_id for proposal in proposals})
        before = self._damage(samples)
        for number, proposal in enumerate(proposals):
            labels = self._labels[proposal.sample_id]
            label_id = proposal.target.label_id if proposal.target else f"added {len(self._edited)}/{number}"
            labels.pop(label_id, None)
            if proposal.action != "delete":
                labels[label_id] = fold(proposal.label), proposal.shape
            targets.add(label_id)
        self._edited |= targets
        return before - self._damage(samples)

    def _columns(
        self, boxes: dict[str, dict[str, Box]], samples: Sequence[str]
    ) -> tuple[NDArrayInt, NDArrayObject, NDArrayFloat]:
        listed = [box for sample in samples for box in boxes[sample].values()]
        frame = np.repeat(np.arange(len(samples)), [len(boxes[sample]) for sample in samples])
        label = np.array([name for name, _ in listed], object)
        shape = np.array([shape for _, shape in listed], float).reshape(-1, 7)
        counted = self._counted(label, shape)
        return frame[counted], label[counted], shape[counted]


def _by_sample(scene: Scene) -> dict[str, dict[str, Box]]:
    labels, names = scene.boxes.take(scene.human), [fold(name) for name in scene.classes]
    boxes: dict[str, dict[str, Box]] = {sample: {} for sample in scene.frames.sample_id}
    columns = scene.frames.sample_id[labels.frame], labels.label_id, labels.class_code, labels.shape.tolist()
    for sample, label_id, code, shape in zip(*columns, strict=True):
        boxes[sample][str(label_id)] = names[code], shape
    return boxes
