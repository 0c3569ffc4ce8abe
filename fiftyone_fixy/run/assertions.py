"""Runs assertions over a dataset, and stores what they find as a run like any other."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any

import fiftyone as fo
import numpy as np
from fiftyone.core.collections import SampleCollection

from ..assertions import Checker
from ..assertions.agreement import without_classes
from ..assertions.catalog import attributes_of, fingerprint, is_built_in, resolve
from ..assertions.scenes import CHECKED, check_scene
from ..dataset.names import RunFields
from ..dataset.reading.target import find_target, plan_target
from ..dataset.runs import RunRecord, list_records
from ..errors import FixyError, Job, Mention, pass_option
from ..options import AssertionOptions, RunOptions
from ..phrases import some_of
from .driver import KeyedRun, Scoring
from .options import ASSERTIONS_TASK, layout_of, takes
from .progress import Progress, Step, logger
from .results import FOR_ASSERTIONS, Results
from .runs import load_results
from .scoring import Tally


@takes(AssertionOptions, RunOptions)
def run_assertions(
    samples: SampleCollection,
    field: str = "predictions",
    assertions: Any = None,
    *,
    key: str = "assertions",
    progress: Progress = None,
    **options: Any,
) -> Results:
    """Flags a field's mistakes, without labels.

    Each sample gets a sortable severity for each assertion, such as `assertions_flicker`: 0 where it
    abstains, None where it raised or the field is None. A video's frames get it too, and the video its
    highest. The findings and the other fields are those of `compute_fixy`, under this key, with an
    assertion's name as the kind.

    Args:
        samples: a dataset, or a view that chooses what is reported and written
        field: 3D or 2D detections, or classifications; on samples, or on a video's frames
        assertions: names, functions or `Assertion`s. By default the built-in ones that apply.
        progress: True, False, None for FiftyOne's default, or a function that is given the progress bar

    Raises:
        FixyError: with the cause, before anything is written. An assertion that raises is only reported.
    """
    return AssertionRun(samples, field, assertions, key=key, **options).run(progress)


class AssertionPlan:
    """What asserting and correcting both start from. Making one checks the input, and writes nothing."""

    def __init__(self, samples: SampleCollection, field: str, assertions: Any, **options: Any) -> None:
        asked = AssertionOptions(**options)
        layout, self.options = layout_of(asked), asked.model_dump(mode="json", include={*FOR_ASSERTIONS})
        self.target = find_target(samples, field, layout.group_slice)
        if assertions is None and not self.target.contents.dimensions:
            raise FixyError(
                f"{field!r} holds classifications, and the built-in assertions need boxes. "
                "Pass others, such as consistency('label', within_s=30)"
            )
        self.assertions = Checker(resolve(assertions, self.options["camera_field"] is not None)).assertions
        self.names = [check.name for check in self.assertions]
        self.options |= {"attributes": attributes_of(self.assertions)}
        self.plan = plan_target(samples, self.target, layout, **self.options)
        self._suit_the_camera()
        self._note_slow_frames()
        timed = all(check.before_s or check.after_s for check in self.assertions)
        if timed and not any(scene.sequential for scene in self.plan.scenes):
            raise FixyError(
                f"{', '.join(self.names)} can only follow frames in order: ",
                pass_option("scene_field"),
                " and ",
                Mention("time_field"),
            )
        decoders = {name: self.target.input_field(name).to_python for name in self.options["input_fields"]}
        self.score = partial(check_scene, assertions=self.assertions, decoders=decoders)

    def _suit_the_camera(self) -> None:
        """A class that the camera's detector never names is one that it does not look for."""
        untold = [
            a for a in self.assertions if a.needs_camera and is_built_in(a) and not a.arguments["classes"]
        ]
        if not untold:
            return
        ((name, (field,)),) = (self.plan.scenes[0].contents.cameras or {}).items()
        seen = {label.casefold() for label in replace(self.target, field=field, group_slice=name).classes()}
        own = self.target.classes()
        known = [label for label in own if label.casefold() in seen]
        if not known:
            self.plan.notes.append("The camera names none of the lidar's classes, so all were checked.")
        elif unknown := sorted(set(own) - set(known)):
            self.assertions = tuple(
                without_classes(a, unknown) if a in untold else a for a in self.assertions
            )
            self.plan.notes.append(
                f"The camera's detections never name {some_of(unknown)}, so sensor_agreement left those out. "
                "Give it the classes to check, if the camera calls them otherwise."
            )

    def _note_slow_frames(self) -> None:
        steps_s = [
            np.diff(scene.time_s).min() for scene in self.plan.scenes if scene.sequential and len(scene) > 1
        ]
        if steps_s and (idle := [a.name for a in self.assertions if 0 < a.gap_s < min(steps_s)]):
            self.plan.notes.append(
                f"Frames are {min(steps_s):.2g} s apart, too far for {some_of(idle)} to fire."
            )


class AssertionRun(KeyedRun):
    """`run_assertions` as an iterable of steps."""

    def __init__(
        self,
        samples: SampleCollection,
        field: str = "predictions",
        assertions: Any = None,
        *,
        key: str = "assertions",
        **options: Any,
    ) -> None:
        running = {name: options.pop(name) for name in RunOptions.model_fields if name in options}
        super().__init__(samples, RunOptions(key=key, **running))
        self._asked = asked = AssertionPlan(samples, field, assertions, **options)
        severities = [RunFields(key).severity(name) for name in asked.names]
        severities += [f"frames.{name}" for name in severities if asked.target.contents.in_video]
        settings = {
            "assertions": asked.names,
            "arguments": {check.name: dict(check.arguments) for check in asked.assertions if check.arguments},
            "fps": options.get("fps") and float(options["fps"]),  # a video's layout has none
            **asked.options,
        }
        layout = asked.plan.layout.to_dict()
        record = RunRecord(key, ASSERTIONS_TASK, layout, settings, (asked.target.field,), tuple(severities))
        self._adopt(asked.plan, record, own_code=not all(map(is_built_in, asked.assertions)))

    def _prepare(self) -> Generator[Step, None, Scoring]:
        yield Step(0.0, "Checking")
        return self._scoring(self._asked.score, repr(list(map(fingerprint, self._asked.assertions))))

    def _notes(self, tally: Tally) -> list[str]:
        failures = [f"The assertion {name} {error}" for name, error in errors_of(tally).items()]
        for failure in failures:
            logger.warning("%s", failure)
        return failures


def errors_of(tally: Tally) -> dict[str, str]:
    """By the name of each assertion that raised: how often, and one of its errors."""
    errors: dict[str, str] = {}
    for name, error in sorted(tally.failures):
        count = sum(n for (other, _), n in tally.failures.items() if other == name)
        errors.setdefault(name, f"raised on {count} of {tally.counts[CHECKED]} frames, first {error}")
    return errors


def assertion_keys(samples: SampleCollection) -> list[str]:
    return [record.key for record in list_records(samples) if record.task == ASSERTIONS_TASK]


def load_assertions(samples: SampleCollection, key: str) -> RunRecord:
    record = load_results(samples, key).record
    if record.task != ASSERTIONS_TASK:
        raise FixyError(f"The key {key!r} holds an audit. Name a run of ", Job("run_assertions"))
    return record


def exclude_flagged(samples: SampleCollection, key: str = "assertions") -> fo.DatasetView:
    """A view that hides the boxes which a run of assertions flagged, and those under its `min_confidence`.

    `compute_fixy(exclude_flagged(dataset), task="predictions")` ranks only the mistakes that they missed.
    """
    record, confidence = load_assertions(samples, key), fo.ViewField("confidence")
    left = ~fo.ViewField(RunFields(key).issue).exists()
    if (floor := record.settings.get("min_confidence")) is not None:
        left &= ~confidence.exists() | (confidence >= floor)
    return samples.filter_labels(record.label_fields[0], left, only_matches=False)
