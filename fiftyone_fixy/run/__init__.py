"""`compute_fixy` and its results. Names load on first use, so that workers start without FiftyOne."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .compute import compute_fixy, fit_model
    from .results import Results
    from .runs import delete_results, list_runs, load_results
    from .steps import Audit

_MODULE_OF = {
    "Audit": "steps",
    "Results": "results",
    "compute_fixy": "compute",
    "delete_results": "runs",
    "fit_model": "compute",
    "list_runs": "runs",
    "load_results": "runs",
}

__all__ = ["Audit", "Results", "compute_fixy", "delete_results", "fit_model", "list_runs", "load_results"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)
