"""Loads and deletes stored runs."""

import fiftyone as fo
from fiftyone.core.collections import SampleCollection

from ..dataset.lifecycle import deleting_run
from ..dataset.names import RunFields
from ..dataset.review.fields import count_verdicts, delete_review
from ..dataset.review.spot_checks import delete_draws
from ..dataset.runs import dataset_of, has_fields, list_runs, load_run
from ..errors import FixyError, Mention, pass_option
from .audit import Audit
from .results import Results


def load_results(samples: SampleCollection, key: str = "fixy", allow_incomplete: bool = False) -> Results:
    """The results stored under a key. Given a view, they hold only the findings that it shows.

    A run that is under way or was stopped is refused, unless `allow_incomplete` is set.
    """
    record, names = load_run(samples, key), RunFields(key)
    if not record.complete and not allow_incomplete:
        raise FixyError(
            f"The run {key!r} is incomplete: it is still going, or was stopped part-way. Run it again on the "
            "same view or the whole dataset; ",
            Mention("changed_only", True),
            " keeps what was done",
        )
    if not has_fields(samples, [names.findings, names.queue_score]) and record.complete:
        raise FixyError(
            f"The run {key!r} has lost its field {names.findings} or {names.queue_score}. Run it again"
        )
    return Results(samples, record, Audit)


def delete_results(samples: SampleCollection, key: str = "fixy", verdicts: str | None = None) -> None:
    """Removes a run from the whole dataset: its fields, indexes, saved view and model.

    Args:
        samples: a dataset, or any view of it
        key: the run's key
        verdicts: "keep" or "delete". A run that holds auditors' verdicts is refused without it.
    """
    if verdicts not in (None, "keep", "delete"):
        raise FixyError(f'verdicts must be "keep", "delete" or None, not {verdicts!r}')
    if verdicts == "delete" and key not in list_runs(samples) and count_verdicts(samples, key):
        _delete_verdicts(dataset_of(samples), key)  # they were kept when their run was deleted
        return
    with deleting_run(samples, key) as dataset:
        held = count_verdicts(dataset, key)
        if held and verdicts is None:
            raise FixyError(
                f"The run {key!r} holds auditors' verdicts ({held:,}). ",
                pass_option("verdicts", "keep"),
                " to leave them for a later run, or ",
                pass_option("verdicts", "delete"),
            )
        if not held or verdicts == "delete":
            _delete_verdicts(dataset, key)


def _delete_verdicts(dataset: fo.Dataset, key: str) -> None:
    delete_review(dataset, key)
    delete_draws(dataset, key)
