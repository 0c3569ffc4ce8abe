"""How well the ranking works on the user's own data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fiftyone.core.collections import SampleCollection
from fiftyone.core.utils import ProgressBar

from ..dataset.reading.planning import plan_scenes
from ..engine import FIT_BOXES
from ..errors import FixyError
from ..evaluation import LABEL_KINDS, EvaluationReport, evaluate_scenes
from ..evaluation.trials import SMOOTH_SHARE, check_options
from ..tracking.calibration import listed
from .learning import read_pieces, sample_scenes
from .options import PredFields, contents_for, split_options
from .progress import Progress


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
        progress: True, False or a callback, as in FiftyOne
        options: as for `compute_fixy`: `scene_field`, `time_field`, `pose_field`, `spec` and so on
    """
    if label_field is None:
        raise FixyError("Evaluation plants errors in labels, so it needs a label_field")
    layout, settings = split_options(pred_field, label_field, options)
    planting: dict[str, Any] = {"seed": seed, "rate": rate, "plantings": plantings, "smooth": smooth}
    planting |= {"kinds": listed(kinds), "without": listed(without)}
    check_options(settings, **planting)
    plan = plan_scenes(samples, layout, contents_for(settings))
    scenes = [stored.scene for stored in read_pieces(sample_scenes(plan, max_boxes)).values()]
    with ProgressBar(total=plantings, progress=progress, iters_str="plantings") as bar:
        report = evaluate_scenes(scenes, settings, progress=bar, **planting)
    notes = list(plan.notes)
    if (total := sum(piece.n_boxes for piece in plan.scenes)) > max_boxes:
        notes.append(f"This is a sample of the {total:,} boxes; max_boxes sets its size.")
    return replace(report, notes=tuple(notes))
