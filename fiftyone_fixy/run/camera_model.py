"""Runs a pretrained 2D detector from FiftyOne's zoo on the few pictures that decide an audit's findings."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from hashlib import blake2b
from importlib.util import find_spec

import fiftyone as fo
import numpy as np

from ..dataset.camera_answers import CameraAnswers
from ..dataset.reading import Plan, StoredScene
from ..errors import FixyError, Mention
from ..phrases import counted
from ..scene import Finding, Proposal
from ..witnesses.camera.choosing import (
    DECIDED_KINDS,
    Picture,
    Showing,
    choose_pictures,
    showing_finding,
    showing_labels,
)
from .learning import ADAPT_BOXES, read_pieces, sample_scenes
from .progress import Result, Step
from .results import Results

_TRANSFORMER = "detection-transformer-torch"  # the zoo's name for any detector on Hugging Face
_PACKAGES = ("torch", "torchvision", "transformers", "timm")
_PICTURES, _FOR_EACH_SCENE, _MOST_PICTURES = 7, 4, 200
_FINDINGS_A_PICTURE = 2
_AUDIT_SHARE = 0.2  # of the progress bar
_LEAST_CONFIDENCE = 0.3  # the audit learns its own threshold above this


class CameraModel:
    """Making one checks the input and writes nothing."""

    def __init__(self, name: str, dataset: fo.Dataset, plan: Plan, key: str) -> None:
        self._name, self._key, self._mention = name, key, Mention("camera_model", name)
        self._by_transformers = "/" in name or os.path.isdir(name)
        self._answers, self._detector = CameraAnswers(dataset, name), None
        if not (cameras := plan.scenes[0].contents.cameras):
            raise FixyError(self._mention, " needs a grouped dataset with a calibrated slice of images")
        if not self._answers.declared:
            self._check_installed()
        field = self._answers.field
        cameras = {camera: list(dict.fromkeys([*fields, field])) for camera, fields in cameras.items()}
        contents = replace(plan.scenes[0].contents, cameras=cameras)
        self.plan = replace(plan, scenes=[replace(piece, contents=contents) for piece in plan.scenes])
        self._most = min(_PICTURES + _FOR_EACH_SCENE * len(plan.scenes), _MOST_PICTURES)
        self.notes = [f"{name} had no new picture to look at."]

    def around(
        self, audit: Callable[[bool], Generator[Step, None, Results]], plan: Plan
    ) -> Generator[Step, None, Results]:
        """Audits, looks at the pictures that matter, and audits again. `audit` is told of the repeat."""
        if not self._answers.declared:  # a model that cannot load is refused before anything is written
            yield Step(0.0, f"Loading {self._name}")
            self._load()
        results = yield from _between(0.0, _AUDIT_SHARE, audit(False))
        if (yield from _between(_AUDIT_SHARE, 1 - _AUDIT_SHARE, self._look(results, plan))):
            results = yield from _between(1 - _AUDIT_SHARE, 1.0, audit(True))
        # The same findings will then ask for no more pictures.
        self._answers.keep_leading(self._key, _digest(self._leading(results)))
        yield Step(1.0, "Done")
        return results

    def _look(self, results: Results, plan: Plan) -> Generator[Step, None, bool]:
        """Runs the detector where it has not yet answered. Tells whether the audit is to be done again."""
        leading = self._leading(results)
        if not leading or self._answers.leading(self._key) == _digest(leading):
            return False
        pictures, unreadable = self._choose(leading, plan), []
        for number, picture in enumerate(pictures):
            yield Step(number / len(pictures), f"Looking at picture {number + 1} of {len(pictures)}")
            try:
                self._answers.add(*picture, self._detect(picture.path))
            except OSError:
                unreadable.append(picture.path)
        seen = counted(len(pictures) - len(unreadable), "picture")
        self.notes = [f"{self._name} looked at {seen}, and its detections stay in {self._answers.field!r}."]
        if unreadable:
            self.notes.append(
                f"{counted(len(unreadable), 'picture')} could not be read, such as {unreadable[0]}."
            )
        return bool(pictures)

    def _leading(self, results: Results) -> Sequence[Finding]:
        return results.findings.where(kinds=DECIDED_KINDS).sorted_by("score")[
            : _FINDINGS_A_PICTURE * self._most
        ]

    def _choose(self, findings: Sequence[Finding], plan: Plan) -> list[Picture]:
        questions, labels, answered = [], list[Showing](), set[Picture]()
        wanted = np.array([bytes.fromhex(finding.sample_id) for finding in findings], "V12")
        learned_from = sample_scenes(plan, ADAPT_BOXES)  # every model, fitted or given, sees these
        with_findings = [piece for piece in plan.scenes if np.isin(wanted, piece.binary_ids).any()]
        for piece in dict.fromkeys([*learned_from, *with_findings]):
            (stored,) = read_pieces([piece]).values()
            answered |= self._answered(stored)
            if piece in learned_from:
                labels += showing_labels(stored.scene)
            if piece in with_findings:
                questions += [
                    (f.score, _showing(stored, f)) for f in findings if f.sample_id in stored.frame_of
                ]
        return choose_pictures(
            questions, labels, answered, lambda picture: os.path.isfile(picture.path), self._most
        )

    def _answered(self, stored: StoredScene) -> set[Picture]:
        return {
            Picture(camera.name, str(camera.image_path[frame]))
            for camera in stored.scene.cameras
            if (table := camera.detections.get(self._answers.field))
            for frame in np.flatnonzero(table.known).tolist()
        }

    def _detect(self, path: str) -> fo.Detections:
        from PIL import Image

        with Image.open(path) as image:
            pixels = np.array(image.convert("RGB"))
        with self._load() as detector:
            found = detector.predict(pixels)
        if not isinstance(found, fo.Detections | None):
            raise FixyError(self._mention, f" must detect objects, but it gives a {type(found).__name__}")
        sure = [
            box for box in (found.detections if found else ()) if (box.confidence or 0) >= _LEAST_CONFIDENCE
        ]
        boxes = [
            fo.Detection(label=b.label, bounding_box=b.bounding_box, confidence=b.confidence) for b in sure
        ]
        return fo.Detections(detections=boxes)

    def _check_installed(self) -> None:
        if self._by_transformers and (lacking := [name for name in _PACKAGES if not find_spec(name)]):
            raise FixyError(
                self._mention,
                f" needs the extra 'cameras', of which these are not installed: {', '.join(lacking)}. "
                f"Run: pip install {' '.join(_PACKAGES)}",
            )

    def _load(self) -> fo.Model:
        if self._detector is None:
            import fiftyone.zoo as foz

            self._check_installed()
            try:
                self._detector = (
                    foz.load_zoo_model(
                        _TRANSFORMER, name_or_path=self._name, confidence_thresh=_LEAST_CONFIDENCE
                    )
                    if self._by_transformers
                    else foz.load_zoo_model(self._name)
                )
            except Exception as error:  # the zoo, the hub and each framework have their own kinds
                raise FixyError(self._mention, f" could not be loaded: {error}") from error
        return self._detector


def _between(
    first: float, last: float, steps: Generator[Step, None, Result]
) -> Generator[Step, None, Result]:
    """The same steps, on a part of the progress bar. The last of an audit's is not the end."""
    with closing(steps):
        while True:
            try:
                fraction, label = next(steps)
            except StopIteration as end:
                return end.value
            if fraction < 1:
                yield Step(first + (last - first) * fraction, label)


def _showing(stored: StoredScene, finding: Finding) -> list[Showing]:
    boxes: list[Finding | Proposal] = [
        finding,
        *(box for box in finding.proposals if box.sample_id in stored.frame_of),
    ]
    frame = np.array([stored.frame_of[box.sample_id] for box in boxes])
    shape = np.vstack([stored.to_sensor(box.sample_id, np.array([box.shape])) for box in boxes])
    return showing_finding(stored.scene, finding, frame, shape)


def _digest(findings: Sequence[Finding]) -> str:
    return blake2b(
        repr([(f.kind, f.sample_id, f.track) for f in findings]).encode(), digest_size=8
    ).hexdigest()
