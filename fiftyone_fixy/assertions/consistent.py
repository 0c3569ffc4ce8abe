"""The consistency API: assertions generated from an identifier, attributes and a time."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..errors import FixyError
from .frames import Frame, Identifier, Window
from .hits import Assertion, Change, Drop, Edit, Hit
from .presence import SLACK_S, blips, fill, gaps


def consistency(
    identifier: Identifier = "track",
    attributes: Iterable[str] = (),
    within_s: float | None = None,
    *,
    vote_s: float = 5.0,
    name: str | None = None,
) -> list[Assertion]:
    """Assertions that outputs with one identifier are consistent.

    `<name>_<attribute>` fires on an output whose attribute is not the majority's among those with its
    identifier within `vote_s` either way; its correction takes the majority. With `within_s`,
    `<name>_changes` fires where an identifier comes and goes, or goes and comes back, within that
    time. The name defaults to the identifier's.
    """
    attributes = [attributes] if isinstance(attributes, str) else list(attributes)
    if not attributes and within_s is None:
        raise FixyError("consistency needs attributes that must agree, a time within_s, or both")
    prefix = name or (identifier if isinstance(identifier, str) else identifier.__name__)
    made = [
        _agreement(identifier, attribute, vote_s, _word(f"{prefix}_{attribute}")) for attribute in attributes
    ]
    if within_s is not None:
        made.append(_steadiness(identifier, within_s, _word(f"{prefix}_changes")))
    arguments = {"identifier": identifier, "attributes": attributes, "within_s": within_s and float(within_s)}
    return [replace(each, arguments=arguments) for each in made] if isinstance(identifier, str) else made


def _word(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")


def _to_read(*names: Identifier) -> tuple[str, ...]:
    return tuple(name for name in names if isinstance(name, str) and name not in ("track", "label"))


def _near(window: Window, span_s: float) -> list[Frame]:
    return [frame for frame in window.frames if abs(frame.time_s - window.now.time_s) <= span_s + SLACK_S]


def _winner(votes: Counter[Any]) -> Any:
    """The commonest value, or None in a tie."""
    top = votes.most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None


def _agreement(identifier: Identifier, attribute: str, vote_s: float, name: str) -> Assertion:
    def check(window: Window) -> Iterator[Hit]:
        present = window.now.rows_by(identifier)
        votes: dict[Hashable, Counter[Any]] = {identity: Counter() for identity in present}
        for frame in _near(window, vote_s):
            values, rows_by = frame.values(attribute), frame.rows_by(identifier)
            for identity in present.keys() & rows_by.keys():
                for row in rows_by[identity]:
                    if values[row] is not None:
                        votes[identity][values[row]] += 1
        values = window.now.values(attribute)
        for identity, rows in present.items():
            count, winner = votes[identity], _winner(votes[identity])
            for row in rows:
                if values[row] is None or values[row] == winner:
                    continue
                against = count.total() - count[values[row]]
                reason = (
                    f"{attribute} is {values[row]} here, but not in {against} of its {count.total()} outputs"
                )
                edits = [] if winner is None else [Change(row, {attribute: winner})]
                yield Hit(against / count.total(), [row], reason, edits)

    return Assertion(check, name, vote_s, vote_s, _to_read(identifier, attribute))


def _steadiness(identifier: Identifier, within_s: float, name: str) -> Assertion:
    def check(window: Window) -> Iterator[Hit]:
        now = window.now
        absent = list(gaps(window, identifier, within_s))
        for blip in blips(window, identifier, within_s):
            edits: list[Edit] = [Drop(row) for row in blip.rows] if blip.alone else []
            if _one_state(window, identifier):
                # The state that it displaced has a gap, which is the same mistake.
                absent = []
                usual = _winner(
                    Counter(s for frame in _near(window, within_s) for s in frame.rows_by(identifier))
                )
                if isinstance(identifier, str) and usual is not None:
                    edits = [] if usual == blip.identity else [Change(0, {identifier: usual})]
            reason = f"{now.output.label[blip.rows[0]]} comes and goes in {blip.duration_s:.3g} s"
            yield Hit(1.0, blip.rows, reason, edits)
        for gap in absent:
            added = fill(gap, now)
            reason = f"{added.label} goes and comes back in {gap.duration_s:.3g} s"
            yield Hit(1.0, reason=reason, edits=[added], neighbours=added.like)

    gap_s = within_s if identifier == "track" else 0.0
    return Assertion(check, name, 2 * within_s, 2 * within_s, _to_read(identifier), gap_s)


def _one_state(window: Window, identifier: Identifier) -> bool:
    """Whether this is a classifier that gives one answer a frame, so that one state replaces another."""
    return identifier != "track" and all(len(output) <= 1 and output.box is None for output in window.outputs)
