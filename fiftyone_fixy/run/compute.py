"""The functions that users call."""

import os
from collections.abc import Generator
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..dataset.reading.planning import plan_scenes
from ..engine import Model
from .audit import Audit
from .learning import learn
from .options import PredFields, split_options
from .progress import Progress, Step, run_steps
from .results import Results


def compute_fixy(
    samples: SampleCollection,
    pred_field: PredFields = "predictions",
    label_field: str | None = "ground_truth",
    *,
    scene_field: str | None = None,
    time_field: str | None = None,
    pose_field: str | None = None,
    task: str = "labels",
    key: str = "fixy",
    spec: Any = None,
    model: Model | str | os.PathLike[str] | None = None,
    ignore_attr: str | None = "ignore",
    changed_only: bool = False,
    num_workers: int | None = None,
    dask: Any = None,
    progress: Progress = None,
    **options: Any,
) -> Results:
    """Finds the likeliest mistakes in 3D labels, or in a model's predictions.

    Only the run's own fields are written, each prefixed with the key:

    - on every box, `fixy_score` (0 to 1, higher is more likely a mistake) and `fixy_track`;
    - on the boxes of a finding, `fixy_issue` and `fixy_reason`;
    - on every sample, `fixy_score`, `fixy_issues`, `fixy_tracks` and `fixy_stamp`;
    - on key frames, `fixy_findings` and `fixy_queue_score`;
    - where a box would mend a finding, `fixy_proposals`.

    Args:
        samples: a dataset, or a view that chooses what is scored and written
        pred_field: one field of 3D detections, several, or None for the checks that need only labels
        label_field: the human labels, or None
        scene_field: says which drive a sample belongs to
        time_field: a sample's time, or its frame number with `fps`
        pose_field: the transform from the boxes' frame to the world
        task: "labels", or "predictions" to rank the model's mistakes
        key: names the run. Running again under it replaces the results within the view.
        spec: None for the default ranking, "paper", or a `Spec` of your own
        model: a fitted model or its file, instead of learning from this data
        ignore_attr: boxes with this attribute set are never reported or learned from
        changed_only: keep the key's model and redo only the scenes that changed
        num_workers: how many local processes score scenes. None decides by the size of the job.
        dask: a Dask client or a scheduler's address, to score the scenes on that cluster
        progress: True, False, None for FiftyOne's default, or a function that is given the progress bar
        **options: how to read the data (`time_unit`, `fps`, `id_attr`, `group_slice`, `sensor_frame`,
            `in_world`) and what to report (`guideline`, `max_range_m`, `region`, `classes`, `class_map`,
            `prioritize`, `use_lidar`, `min_score`, `bundler`)

    Raises:
        FixyError: with the cause. Bad input is refused before anything is written.
    """
    options |= {"scene_field": scene_field, "time_field": time_field, "pose_field": pose_field}
    options |= {"task": task, "spec": spec, "ignore_attr": ignore_attr}
    options |= {"model": model, "changed_only": changed_only, "num_workers": num_workers, "dask": dask}
    return Audit(samples, pred_field, label_field, key=key, **options).run(progress)


def fit_model(
    samples: SampleCollection,
    pred_field: PredFields = "predictions",
    label_field: str | None = "ground_truth",
    *,
    progress: Progress = None,
    **options: Any,
) -> Model:
    """Learns what is normal from these scenes, and writes nothing.

    Takes `compute_fixy`'s arguments for reading and ranking. Save the model with `model.save(path)`,
    and apply it to other data with `compute_fixy(..., model=path)`.
    """
    layout, settings = split_options(pred_field, label_field, options)
    plan = plan_scenes(samples, layout)

    def steps() -> Generator[Step, None, Model]:
        yield Step(0.0, "Learning what is normal")
        return learn(samples, plan, settings, whole_dataset=False).fitted.model

    return run_steps(steps(), plan.n_samples, progress)
