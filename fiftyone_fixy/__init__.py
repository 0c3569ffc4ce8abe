"""Finds mistakes in 3D labels. Names load on first use, so the engine imports without FiftyOne."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_EXPORTS = {
    "run.compute": ["compute_fixy", "fit_model"],
    "run.audit": ["Audit"],
    "run.results": ["Results"],
    "run.runs": ["load_results", "delete_results"],
    "dataset.runs": ["list_runs"],
    "run.evaluate": ["evaluate"],
    "demo.dataset": ["make_demo"],
    "run.assertions": ["run_assertions", "exclude_flagged"],
    "run.corrections": ["correct_predictions"],
    "run.labeling": ["select_for_labeling"],
    "run.monitor": ["Monitor"],
    "review": ["load_review", "tag_for_relabeling"],
    "acceptance.rework": ["load_redelivery", "compare_deliveries"],
    "acceptance.report": ["write_report"],
    "review.mending": ["mend_labels", "Mending"],
    "run.guidelines": ["draft_guideline"],
    "acceptance.spot_check": ["start_spot_check", "load_spot_check"],
    "acceptance.gate": ["check_gate"],
    "tracking": ["Bundler", "OverlapBundler", "compute_iou"],
    "engine": ["Model", "Spec", "load_model"],
    "errors": ["FixyError"],
    "scene": ["Finding"],
}
_ROOM_OF = {name: room for room, names in _EXPORTS.items() for name in names}
_PUBLIC_ROOMS = ("assertions", "checks", "formats", "loa", "review")

__all__ = [*_ROOM_OF, *_PUBLIC_ROOMS]


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_ROOMS:
        return import_module(f".{name}", __name__)
    if name in _ROOM_OF:
        return getattr(import_module(f".{_ROOM_OF[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
