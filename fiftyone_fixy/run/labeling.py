"""Chooses the next samples to label, one round at a time."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import fiftyone as fo
import numpy as np
from fiftyone.core.collections import SampleCollection

from ..assertions.selection import FALLBACKS, LEAST_DROP, check_plan, choose, doubt, firing_drops, improves
from ..dataset.lifecycle import holding
from ..dataset.names import RunFields
from ..dataset.reading.target import Target, find_target
from ..dataset.rounds import Rounds, confidences_by_sample, firing_rates
from ..dataset.runs import dataset_of, find_run
from ..errors import FixyError, Job
from ..geometry import NDArrayFloat
from .assertions import load_assertions


@dataclass(frozen=True)
class Round:
    number: int  # from 1
    sample_ids: list[str]
    view: fo.DatasetView  # those samples, ready for `annotate`
    chosen_by: dict[str, int]  # how many each assertion, or random or uncertainty sampling, chose
    rates: dict[str, float]  # the share of frames on which each assertion fires now
    drops: dict[str, float]  # by what share each rate fell since the last round; empty in the first
    earlier_rates: dict[str, float]  # in the last round that knew them
    fell_back: str | None  # why the fallback chose some or all of the samples, if it did

    def __str__(self) -> str:
        by = ", ".join(f"{count:,} by {name}" for name, count in self.chosen_by.items())
        lines = [f"Round {self.number} chose {len(self.sample_ids):,} samples: {by}."]
        lines += filter(None, [self.fell_back])
        for name, rate in self.rates.items():
            trend, earlier = "", self.earlier_rates.get(name)
            if earlier is not None:
                trend = f", {'up' if rate > earlier else 'down'} from {earlier:.1%} in the last round"
                trend = ", as in the last round" if rate == earlier else trend
            lines.append(f"{name} fires on {rate:.1%} of frames{trend}")
        return "\n- ".join(lines)


def select_for_labeling(
    samples: SampleCollection,
    budget: int,
    *,
    strategy: str = "bal",
    fallback: str = "random",
    assertions_key: str = "assertions",
    field: str | None = None,
    threshold: float | None = None,
    key: str = "labeling",
    seed: int = 0,
) -> Round:
    """Chooses up to `budget` samples that no earlier round chose.

    They get the round's number in `labeling_round`, and what chose them in `labeling_chosen_by`.
    Between rounds: label, retrain, predict, and call `run_assertions` again.

    Args:
        samples: the dataset, or a view to choose from
        budget: how many samples to choose
        strategy: "bal", "uniform" (over assertions), "random" or "uncertainty"
        fallback: "random" or "uncertainty", for when no assertion's firings fell by 1%, or too few fire
        assertions_key: the run of `run_assertions` on the latest model's output
        field: the model's output, for uncertainty sampling; by default the one that run checked
        threshold: the least certain confidence; by default 0.5, or 0 for confidences beyond 0 to 1
        key: names this series of rounds and prefixes its fields
        seed: the same seed and data give the same choice
    """
    check_plan(budget, strategy, fallback)
    if not isinstance(seed, int) or seed < 0:
        raise FixyError(f"seed must be a whole number from 0, not {seed!r}")
    dataset = dataset_of(samples)
    with holding(dataset, key):
        rounds = Rounds(dataset, key)
        names, target, group_slice = [], None, samples.group_slice or dataset.default_group_slice
        if find_run(dataset, assertions_key) is not None:
            run = load_assertions(dataset, assertions_key)
            names, group_slice = run.settings["assertions"], run.layout["group_slice"]
            target = find_target(samples, run.label_fields[0], group_slice)
        elif strategy not in FALLBACKS:
            raise FixyError(
                f"There is no run of assertions with the key {assertions_key!r}. Run ", Job("run_assertions")
            )
        fields = [RunFields(assertions_key).severity(name) for name in names]
        measured = firing_rates(target, fields) if target else []
        rates = {name: rate for name, rate in zip(names, measured, strict=True) if rate is not None}
        earlier: dict[str, float] = next((r["rates"] for r in reversed(rounds.history) if r["rates"]), {})
        then, now = (np.array([known.get(name, np.nan) for name in names]) for known in (earlier, rates))
        drops = firing_drops(then, now) if earlier else None

        sampling = strategy if strategy in FALLBACKS else fallback
        if sampling == "uncertainty" and (field or target is None):
            target = find_target(samples, field or "predictions", group_slice if target else None)
            group_slice = target.group_slice
        ids, severity = rounds.pool(samples, group_slice, fields)
        if not ids:
            raise FixyError(
                f"No sample is left to choose: the view is empty, or the rounds of {key!r} chose them all"
            )
        uncertainty = _uncertainty(target, ids, threshold) if target and sampling == "uncertainty" else None
        random = np.random.default_rng([seed, len(rounds.history)])
        choices = choose(severity, budget, random, strategy, drops, uncertainty, fallback)
        reasons = {ids[row]: sampling if column is None else names[column] for row, column in choices}
        number = rounds.add(reasons, {"strategy": strategy, "size": len(reasons), "rates": rates})
    fell = {} if drops is None else dict(zip(names, drops.tolist(), strict=True))
    chosen_by = dict(Counter(reasons.values()).most_common())
    fell_back = None
    if strategy not in FALLBACKS and (rest := sum(column is None for _, column in choices)):
        cause = "no flagged sample was left to choose"
        if strategy == "bal" and drops is not None and not improves(drops):
            cause = f"no assertion fires {LEAST_DROP:.0%} less than in the last round"
        fell_back = f"{rest:,} were chosen by {fallback} sampling, because {cause}."
    view = rounds.view(number, group_slice)
    return Round(number, list(map(str, reasons)), view, chosen_by, rates, fell, earlier, fell_back)


def _uncertainty(target: Target, ids: list[Any], threshold: float | None) -> NDArrayFloat:
    by_sample = confidences_by_sample(target)
    known = np.concatenate([np.zeros(0), *by_sample.values()])
    if not len(known := known[np.isfinite(known)]):
        raise FixyError(f"Uncertainty sampling needs confidences, and {target.field!r} has none")
    if threshold is None:
        threshold = 0.5 if known.min() >= 0 and known.max() <= 1 else 0.0
    return np.array([doubt(by_sample.get(sample_id, known[:0]), threshold) for sample_id in ids])
