"""One scene's estimate: what each object is, by all its witnesses at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..geometry import SE3, SIZE, YAW, NDArrayBool, NDArrayFloat, NDArrayInt, transform_boxes
from ..scene import NONE, TrackedScene
from .errors import LabelErrors, label_errors
from .motion import label_motion
from .noise import Noise
from .objects import Objects, fit_objects
from .offsets import from_priors, from_sensors
from .priors import Priors, lane_log_odds
from .readings import ASPECT_OF, ASPECTS, Readings, costs, difference, loss_by_aspect
from .slips import Slips
from .support import Support, support
from .timeline import Timeline
from .tracks import label_tracks
from .weighing import Weighed, weigh_labels, weigh_sensors
from .witnesses import about_labels, label_of, read_witnesses

_LOOSE = 0.05  # the overlap that a track's usual label loses, from which it is worth tightening
_NEGLIGIBLE = 0.01  # and that which one aspect of it must lose
_SURER = 0.9  # the estimate's doubt over a label's
_SURE_FRONT = 2.5  # log odds


class LabelFit(NamedTuple):
    """The estimate in the frames of some labels."""

    shape: NDArrayFloat  # (m, 7) in the coordinates of each frame
    loose: NDArrayBool  # (4, m) the aspects in which the labels' own noise makes it the surer throughout

    def over(self, drawn: NDArrayFloat, aspects: NDArrayBool) -> NDArrayFloat:
        """The drawn boxes, with the estimate in these (4, m) aspects."""
        return np.where(aspects[ASPECT_OF].T, self.shape, drawn)


class Unlabelled(NamedTuple):
    """An object that has no label."""

    class_index: int
    among: Objects
    name: int

    def boxes(self, frame: NDArrayInt) -> NDArrayFloat:
        """(f, 7) in these frames. Where its own front is in doubt, it leans to that of its lane."""
        boxes, middle = self.among.boxes(self.name, frame), len(frame) // 2
        if len(frame) and (front := self.among.front[self.among.names.searchsorted(self.name)]) < _SURE_FRONT:
            boxes[:, YAW] += np.pi * (
                front + lane_log_odds(self.among.scene, frame[middle], boxes[middle]) < 0
            )
        return boxes


class Estimate:
    """Each part is worked out once, when it is first asked for."""

    def __init__(self, scene: TrackedScene, priors: Priors, noise: Noise) -> None:
        self.scene, self.priors, self.noise = scene, priors, noise
        self.witnesses = read_witnesses(scene, priors.calibration)
        self.labels = label_tracks(scene).boxes.rows  # track by track
        self._fitted: dict[int, Objects] = {}  # by track

    @cached_property
    def errors(self) -> LabelErrors:
        """How far each label strays from the sound ones of its track, and those from the other witnesses."""
        motion = label_motion(self.scene)
        sensors, priors = (
            from_sensors(motion, self.witnesses, self.noise),
            from_priors(motion, self.priors, self.noise),
        )
        return label_errors(motion, sensors, priors, self.noise.jitter)

    @cached_property
    def slips(self) -> Slips:
        return Slips.of(self.errors)

    @cached_property
    def support(self) -> Support:
        return support(self.errors, self.slips, self.noise)

    def fit_ahead(self, labels: NDArrayInt) -> None:
        """Fits these labels' objects together, which is far quicker than `boxes` fitting each in turn."""
        if lacking := set(self.scene.track[labels].tolist()) - self._fitted.keys():
            wanted = np.isin(self.scene.track[self.labels], list(lacking))
            self._fitted |= dict.fromkeys(lacking, self._fit(self._labels.take(wanted)))

    def boxes(self, label: int, frame: NDArrayInt) -> NDArrayFloat:
        """(f, 7) this label's object in these frames, in their coordinates. Labels count as drawn."""
        self.fit_ahead(np.array([label]))
        track = int(self.scene.track[label])
        return self._fitted[track].boxes(track, frame)

    def at_labels(self) -> LabelFit:
        """For every one of `labels`."""
        return self._compared(self._fit(self._labels), self._labels, self.scene.shape[self.labels])

    def without(self, slips: NDArrayBool, places: NDArrayInt) -> LabelFit:
        """For whole tracks, at these places among `labels`, given that these slips are mistakes."""
        scene, error = self.scene, self.slips.total_error(slips, len(self.labels))
        shape = self.errors.corrected(error[:, places], places)
        world = transform_boxes(shape, scene.world_from_frame[scene.frame[self.labels[places]]])
        labels = self._labels.take(places).corrected(world, self.noise.wandering)
        return self._compared(self._fit(labels), labels, shape)

    def unlabelled(self, shown_by: Sequence[NDArrayInt]) -> list[Unlabelled]:
        """The objects that these sets of predictions or sightings show. One fit serves them all."""
        scene, object_of = self.scene, np.full(len(self.scene), NONE)
        for name, rows in enumerate(shown_by):
            object_of[rows] = name
        own = {name: read.take(object_of[read.rows] != NONE) for name, read in self.witnesses.items()}
        own = {name: read for name, read in own.items() if len(read.rows)}
        classes = self.priors.likeliest_classes(scene, list(own.values()), object_of)
        readings = Weighed.joined(weigh_sensors(scene, own, self.noise, classes[object_of]))
        found = fit_objects(scene, readings, object_of[readings.rows])
        return [Unlabelled(number, found, name) for name, number in enumerate(classes.tolist())]

    def best_witness(self, labels: NDArrayInt) -> str:
        """What the one with the most readings of these is called."""
        return (
            max(self.of_labels, key=lambda read: np.isin(read.rows, labels).sum()).called
            if self.of_labels
            else ""
        )

    @cached_property
    def of_labels(self) -> list[Readings]:
        """Each witness's readings of labelled objects, by the labels' rows."""
        return [about_labels(self.scene, readings) for readings in self.witnesses.values()]

    def _fit(self, labels: Weighed) -> Objects:
        wanted = np.zeros(len(self.scene), bool)
        wanted[self.scene.track[labels.rows]] = True
        sensors = (part.take(wanted[self._track_of[part.rows]]) for part in self._sensors)
        readings = Weighed.joined([labels, *sensors])
        return fit_objects(self.scene, readings, self._track_of[readings.rows])

    def _compared(self, objects: Objects, labels: Weighed, shape: NDArrayFloat) -> LabelFit:
        scene, rows = self.scene, labels.rows
        track, frame = scene.track[rows], scene.frame[rows]
        line = Timeline(scene.time_s[rows], np.searchsorted(objects.names, track))
        slots, fitted = objects.slots(track, frame), objects.boxes(track, frame)
        guessed = ~objects.witnessed[slots]
        fitted[guessed] = SE3(scene.world_from_frame[frame[guessed]]).untransform_boxes(labels.world[guessed])
        cost = costs(fitted[:, SIZE].T)
        loss = loss_by_aspect(difference(shape, fitted, fitted[:, YAW]) * cost).clip(max=1)
        doubt, own = (
            line.sum(ASPECTS @ (sigma * cost) ** 2)
            for sigma in (objects.doubt[:, slots], np.sqrt(labels.variance.T))
        )
        loose = (line.median(loss.sum(axis=0)) > _LOOSE) & (line.sum(loss) > _NEGLIGIBLE * line.count)
        return LabelFit(fitted, line.each(loose & (doubt < _SURER**2 * own)))

    @cached_property
    def _track_of(self) -> NDArrayInt:
        """For each box, the label track whose object it shows, or NONE."""
        scene, label = self.scene, label_of(self.scene)
        moment = scene.track * len(scene.frame_time_s) + scene.frame
        spare = np.isin(scene.track, scene.track[self.labels]) & ~np.isin(moment, moment[self.labels])
        return np.where(label != NONE, scene.track[label], np.where(spare & ~scene.human, scene.track, NONE))

    @cached_property
    def _labels(self) -> Weighed:
        return weigh_labels(label_motion(self.scene), self.noise)

    @cached_property
    def _sensors(self) -> list[Weighed]:
        track = self._track_of
        own = {name: read.take(track[read.rows] != NONE) for name, read in self.witnesses.items()}
        return weigh_sensors(self.scene, own, self.noise, self.scene.class_index[track])
