"""Tags the top of the queue for relabeling, without reviewing each finding."""

from collections.abc import Iterator, Sequence
from itertools import islice
from numbers import Integral, Real
from typing import Any

from ..checks import kinds as known_kinds
from ..dataset.review.tags import add_tag, check_tag
from ..dataset.runs import dataset_of
from ..errors import FixyError
from ..run.results import Results
from ..run.runs import load_results
from ..scene import Finding
from .review import Review
from .verdicts import DISMISSED, RELABEL_TAG


def tag_for_relabeling(
    samples: Any,
    key: str = "fixy",
    *,
    top: int | None = None,
    min_score: float | None = None,
    kinds: str | Sequence[str] | None = None,
    tag: str = RELABEL_TAG,
    order: str = "priority",
) -> list[Finding]:
    """Tags the samples and boxes of the findings that meet every condition given, and returns them.

    A view chooses the findings whose key frame it shows. Those that auditors dismissed are left out.
    `top` counts down from the highest "priority", or from the highest "score", as `order` says.
    """
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if top is None and min_score is None and kinds is None:
        raise FixyError("Say which findings to tag, with top, min_score or kinds")
    if top is not None and not (isinstance(top, Integral) and top >= 0):
        raise FixyError(f"top must be a whole number of findings, not {top!r}")
    if min_score is not None and not (isinstance(min_score, Real) and 0 <= min_score <= 1):
        raise FixyError(f"min_score must lie between 0 and 1, not {min_score!r}")
    check_tag(tag)
    results = load_results(samples, key)
    check_kinds(results, kinds)
    findings = list(islice(undismissed(results, order, kinds=kinds, min_score=min_score), top))
    add_tag(dataset_of(samples), findings, tag)
    return findings


def undismissed(results: Results, order: str = "priority", **conditions: Any) -> Iterator[Finding]:
    """The findings that meet `Findings.where`'s conditions, less the known false alarms."""
    entries = Review(dataset_of(results.samples), results.key).judged(DISMISSED)
    dismissed = {entry.finding.id for entry in entries if entry.still_found}
    chosen = results.findings.where(**conditions).sorted_by(order)
    return (finding for finding in chosen if finding.id not in dismissed)


def check_kinds(results: Results, kinds: Sequence[str] | None) -> None:
    """A misspelt kind would otherwise look like one with no findings."""
    assertions = [field.removeprefix(f"{results.key}_") for field in results.record.extra_fields]
    known = assertions if results.task == "assertions" else list(known_kinds())
    known += [kind for kind in results.findings.count_kinds() if kind not in known] if kinds else []
    if unknown := [kind for kind in kinds or () if kind not in known]:
        raise FixyError(f"There is no kind {unknown[0]!r}. The kinds are {', '.join(known)}")
