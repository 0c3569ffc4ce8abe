"""The functions that users call."""

from collections.abc import Generator
from typing import Any

from fiftyone.core.collections import SampleCollection

from ..dataset.reading.planning import plan_scenes
from ..engine import Model
from ..options import AuditOptions, FitOptions
from .audit import Audit
from .learning import learn
from .options import PredFields, contents_for, split_options, takes
from .progress import Progress, Step, run_steps
from .results import Results


@takes(AuditOptions)
def compute_fixy(
    samples: SampleCollection,
    pred_field: PredFields = "predictions",
    label_field: str | None = "ground_truth",
    *,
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
        progress: True, False, None for FiftyOne's default, or a function that is given the progress bar

    Raises:
        FixyError: with the cause. Bad input is refused before anything is written.
    """
    return Audit(samples, pred_field, label_field, **options).run(progress)


@takes(FitOptions)
def fit_model(
    samples: SampleCollection,
    pred_field: PredFields = "predictions",
    label_field: str | None = "ground_truth",
    *,
    progress: Progress = None,
    **options: Any,
) -> Model:
    """Learns what is normal from these scenes, and writes nothing.

    Save the model with `model.save(path)`, and judge other data by it with `compute_fixy(..., model=path)`.
    """
    layout, settings = split_options(pred_field, label_field, options)
    plan = plan_scenes(samples, layout, contents_for(settings))

    def steps() -> Generator[Step, None, Model]:
        yield Step(0.0, "Learning what is normal")
        return learn(samples, plan, settings, whole_dataset=False).fitted.model

    return run_steps(steps(), plan.n_samples, progress)
