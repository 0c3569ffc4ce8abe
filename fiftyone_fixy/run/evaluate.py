"""How well the ranking works on the user's own data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fiftyone.core.collections import SampleCollection
from fiftyone.core.utils import ProgressBar
from joblib import cpu_count

from ..checks import registered
from ..dataset.reading.planning import plan_scenes
from ..engine import FIT_BOXES, Settings
from ..errors import FixyError, Mention
from ..evaluation import LABEL_KINDS, EvaluationReport, evaluate_scenes
from ..evaluation.trials import SMOOTH_SHARE, check_options
from ..options import WorkerOptions
from ..scene import Scene
from ..tracking.calibration import listed
from ..witnesses import registered_witnesses
from .learning import read_pieces, sample_scenes
from .options import PredFields, contents_for, own_code, split_options
from .progress import Progress

BOXES_FOR_PROCESSES = 20_000  # fewer do not repay the seconds that a process takes to start
MAX_PROCESSES = 6  # each holds the whole sample


def evaluate(
    samples: SampleCollection,
    pred_field: PredFields = "predictions",
    label_field: str | None = "ground_truth",
    *,
    seed: int = 0,
    rate: float = 0.2,
    plantings: int = 3,
    kinds: str | Sequence[str] = LABEL_KINDS,
    smooth: float = SMOOTH_SHARE,
    without: str | Sequence[str] = (),
    max_boxes: int = FIT_BOXES,
    num_workers: int | None = None,
    progress: Progress = None,
    **options: Any,
) -> EvaluationReport:
    """Plants errors in an in-memory copy of the labels, and measures how well they are found.

    Nothing is written to the dataset. Print the report, or use its `table`, `to_json` and `plot`.

    Args:
        samples: a dataset or a view
        pred_field: one field of predictions, several, or None
        label_field: the labels
        seed: chooses the errors
        rate: the share of labelled tracks that get one error each
        plantings: how many times to plant and audit
        kinds: the kinds of error to plant
        smooth: the share of errors that are smooth, as a labelling tool's are
        without: any of "detector", "lidar" and "camera". Each adds a row for the ranking without it.
        max_boxes: beyond this many, a seeded sample of the scenes is used
        num_workers: how many local processes share the audits. None decides by their size.
        progress: True, False or a callback, as in FiftyOne
        options: as for `compute_fixy`: `scene_field`, `time_field`, `pose_field`, `spec` and so on
    """
    if label_field is None:
        raise FixyError("Evaluation plants errors in labels, so it needs a label_field")
    if options.get("camera_model"):
        raise FixyError("Evaluation does not run a ", Mention("camera_model"), "")
    layout, settings = split_options(pred_field, label_field, options)
    planting: dict[str, Any] = {"seed": seed, "rate": rate, "plantings": plantings, "smooth": smooth}
    planting |= {"kinds": listed(kinds), "without": listed(without)}
    check_options(settings, **planting)
    plan = plan_scenes(samples, layout, contents_for(settings))
    scenes = [stored.scene for stored in read_pieces(sample_scenes(plan, max_boxes)).values()]
    processes = WorkerOptions(num_workers=num_workers).num_workers or _worthwhile_processes(scenes, settings)
    with ProgressBar(total=plantings, progress=progress, iters_str="plantings") as bar:

        def advance(done: int, total: int) -> None:
            bar.set_iteration(plantings * done // total)

        report = evaluate_scenes(scenes, settings, processes=processes, progress=advance, **planting)
    notes = list(plan.notes)
    if (total := sum(piece.n_boxes for piece in plan.scenes)) > max_boxes:
        notes.append(f"This is a sample of the {total:,} boxes; max_boxes sets its size.")
    return replace(report, notes=tuple(notes))


def _worthwhile_processes(scenes: Sequence[Scene], settings: Settings) -> int:
    """Other processes fit models of their own, and would lack what the user has registered in this one."""
    package = __name__.partition(".")[0]
    built_in = all(
        each.__module__.startswith(f"{package}.") for each in (*registered(), *registered_witnesses())
    )
    large = sum(len(scene.boxes) for scene in scenes) >= BOXES_FOR_PROCESSES
    return min(cpu_count(), MAX_PROCESSES) if large and built_in and not own_code(settings) else 1
