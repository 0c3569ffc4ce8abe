"""Runs assertions over a dataset, and stores what they find as a run like any other."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import fiftyone as fo
from fiftyone.core.collections import SampleCollection

from ..dataset.assertions.marks import severity_fields, write_marks
from ..dataset.lifecycle import open_run
from ..dataset.names import RunFields
from ..dataset.runs import RunRecord, list_runs, load_run
from ..errors import FixyError
from ..run import Results, load_results
from ..run.progress import Progress, logger, show_summary
from ..run.summary import Summary
from .feed import EDITED, Feed, Steps, with_progress
from .findings import UNLISTED, Marker

TASK = "assertions"


def run_assertions(
    samples: SampleCollection,
    field: str = "predictions",
    assertions: Any = None,
    *,
    scene_field: str | None = None,
    time_field: str | None = None,
    pose_field: str | None = None,
    min_confidence: float | None = None,
    camera_field: str | None = None,
    camera_slice: str | None = None,
    input_fields: Sequence[str] = (),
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
        scene_field: says which sequence a sample belongs to; not for videos
        time_field: a sample's time, or its frame number with `fps`; not for videos
        pose_field: the transform from 3D boxes' frame to the world
        min_confidence: less confident labels count as absent
        camera_field: a camera slice's 2D detections, for `sensor_agreement`
        camera_slice: that slice, where several hold the field
        input_fields: fields to add to each frame's `input`
        key: names the run and prefixes its fields
        progress: True, False, None for FiftyOne's default, or a function that is given the progress bar
        **options: how to read the data: `time_unit`, `fps`, `group_slice`, `sensor_frame`, `in_world`,
            `ignore_attr`

    Raises:
        FixyError: with the cause, before anything is written. An assertion that raises is only reported.
    """
    options |= {"scene_field": scene_field, "time_field": time_field, "pose_field": pose_field}
    options |= {"camera_field": camera_field, "camera_slice": camera_slice, "input_fields": input_fields}
    steps = assertion_steps(samples, field, assertions, key=key, min_confidence=min_confidence, **options)
    results = with_progress(steps, progress)
    show_summary(results.summary, progress)
    return results


def assertion_steps(
    samples: SampleCollection,
    field: str = "predictions",
    assertions: Any = None,
    *,
    key: str = "assertions",
    **options: Any,
) -> Steps[Results]:
    """`run_assertions` one sequence at a time, for a caller that shows progress its own way."""
    started = time.perf_counter()
    feed = Feed(samples, field, assertions, **options)
    target, sequences, floor = feed.target, feed.sequences, feed.reader.min_confidence
    record = RunRecord(
        key=RunFields(key).key,
        task=TASK,
        layout=sequences.layout.to_dict(),
        settings={"assertions": feed.names, "min_confidence": None if floor is None else float(floor)},
        label_fields=(target.field,),
        extra_fields=severity_fields(target, key, feed.names),
    )
    kinds: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    disputed: set[str] = set()
    n_samples = n_boxes = 0
    with open_run(samples, record) as run:
        run.begin()
        for done, sequence in enumerate(sequences.all, start=1):
            checked = list(feed.reports(sequence))
            marks = Marker(target.field, sequence, feed.stored_as).mark(checked)
            counts[EDITED] += write_marks(target, key, run.record.extra_fields, marks)
            shown = [m for m in marks if m.frame.in_view]
            kinds.update(finding.kind for m in shown for finding in m.keyed)
            disputed.update(f.label for m in shown for f in m.keyed if f.kind == "sensor_agreement")
            counts[UNLISTED] += len({f.id for m in shown for f in m.concerned}) - sum(
                len(m.keyed) for m in shown
            )
            counts.update(
                f"frames on which {name} fired" for m in shown for name, s in m.severity.items() if s
            )
            n_samples += len({m.frame.sample_id for m in shown})
            n_boxes += sum(len(m.frame.positions) for m in shown)
            yield feed.step(done)
        failures = [f"The assertion {name} {error}" for name, error in feed.checker.errors.items()]
        seconds = round(time.perf_counter() - started, 2)
        counts, notes = counts + sequences.counts, failures + sequences.notes + _camera_notes(feed, disputed)
        run.finish(Summary(n_samples, len(sequences.all), n_boxes, seconds, kinds, counts, notes).to_dict())
    for failure in failures:
        logger.warning("%s", failure)
    return Results(samples, run.record)


def _camera_notes(feed: Feed, disputed: set[str]) -> list[str]:
    cameras = feed.sequences.cameras
    unknown = sorted(label for label in disputed if cameras and label.casefold() not in cameras.classes)
    if not unknown:
        return []
    return [
        f"sensor_agreement flagged {', '.join(unknown)}, which the camera's detections never name. "
        "If its detector does not look for them, give sensor_agreement the classes that it knows."
    ]


def assertion_keys(samples: SampleCollection) -> list[str]:
    return [key for key in list_runs(samples) if load_run(samples, key).task == TASK]


def load_assertions(samples: SampleCollection, key: str) -> RunRecord:
    record = load_results(samples, key).record
    if record.task != TASK:
        raise FixyError(f"The key {key!r} holds a run of compute_fixy. Name a run of run_assertions")
    return record


def exclude_flagged(samples: SampleCollection, key: str = "assertions") -> fo.DatasetView:
    """A view that hides the boxes which a run of assertions flagged.

    `compute_fixy(exclude_flagged(dataset), task="predictions")` ranks only the mistakes that they missed.
    """
    (field,) = load_assertions(samples, key).label_fields
    return samples.filter_labels(field, ~fo.ViewField(RunFields(key).issue).exists(), only_matches=False)
