"""Runs assertions over a dataset, and stores what they find as a run like any other."""

from collections.abc import Generator
from functools import partial
from typing import Any

import fiftyone as fo
from fiftyone.core.collections import SampleCollection

from ..assertions import Checker
from ..assertions.catalog import attributes_of, fingerprint, is_built_in, resolve
from ..assertions.scenes import CHECKED, check_scene
from ..dataset.names import RunFields
from ..dataset.reading.target import find_target, plan_target
from ..dataset.runs import RunRecord, dataset_of, list_records
from ..errors import FixyError, Job, Mention, pass_option
from ..options import AssertionOptions, RunOptions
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
        return failures + self._camera_notes(tally)

    def _camera_notes(self, tally: Tally) -> list[str]:
        cameras = self._plan.scenes[0].contents.cameras
        if not cameras or not tally.findings["sensor_agreement"]:
            return []
        ((name, (field,)),) = cameras.items()
        named = dataset_of(self._samples).select_group_slices(name).distinct(f"{field}.detections.label")
        found = Results(self._samples, self._record, type(self)).findings.where(kinds="sensor_agreement")
        unknown = sorted({f.label for f in found if f.label.casefold() not in map(str.casefold, named)})
        return [
            f"sensor_agreement flagged {', '.join(unknown)}, which the camera's detections never name. "
            "If its detector does not look for them, give sensor_agreement the classes that it knows."
        ] * bool(unknown)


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
