"""A sequence of findings that stays in the database."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from operator import index
from typing import overload

from ..dataset.queries import FindingQuery
from ..scene import Finding
from ..scene.findings import check_order

PAGE = 256

Names = str | Iterable[str] | None


class Findings(Sequence[Finding]):
    """Highest priority first. They are read as they are needed; `list()` takes a copy."""

    def __init__(self, query: FindingQuery) -> None:
        self._query = query
        self._page: tuple[int, list[Finding]] = (-1, [])

    def where(
        self,
        *,
        kinds: Names = None,
        labels: Names = None,
        scenes: Names = None,
        min_score: float | None = None,
    ) -> "Findings":
        """Those that meet every condition given."""
        conditions = list(self._query.conditions)
        for attribute, names in (("kind", kinds), ("label", labels), ("scene", scenes)):
            if names is not None:
                conditions.append(
                    {attribute: {"$in": [names] if isinstance(names, str) else [*map(str, names)]}}
                )
        if min_score is not None:
            conditions.append({"score": {"$gte": float(min_score)}})
        return Findings(replace(self._query, conditions=conditions))

    def sorted_by(self, order: str) -> "Findings":
        """The same, with the highest "priority" or "score" first."""
        check_order(order)
        return Findings(replace(self._query, order=order))

    def count_kinds(self) -> dict[str, int]:
        """How many there are of each kind, the commonest first."""
        return self._query.count_kinds()

    def __len__(self) -> int:
        return sum(self.count_kinds().values())

    def __bool__(self) -> bool:
        return bool(self[:1])

    def __iter__(self) -> Iterator[Finding]:
        return self._query.read()

    @overload
    def __getitem__(self, place: int) -> Finding: ...

    @overload
    def __getitem__(self, place: slice) -> list[Finding]: ...

    def __getitem__(self, place: int | slice) -> Finding | list[Finding]:
        if isinstance(place, slice):
            return self._slice(place)
        place = index(place)
        number, row = divmod(place + len(self) if place < 0 else place, PAGE)
        if number >= 0 and number != self._page[0]:
            self._page = number, list(self._query.read(number * PAGE, PAGE))
        if number < 0 or row >= len(self._page[1]):
            raise IndexError(f"There is no finding number {place}")
        return self._page[1][row]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return all(mine == theirs for mine, theirs in zip_longest(self, other))

    def __repr__(self) -> str:
        return f"<{len(self):,} findings>"

    def _slice(self, place: slice) -> list[Finding]:
        from_the_front = place.stop is not None and min(place.start or 0, place.stop, place.step or 0) >= 0
        rows = range(*place.indices(place.stop if from_the_front else len(self)))
        if not rows:
            return []
        first, last = sorted((rows[0], rows[-1]))
        return list(self._query.read(first, last - first + 1))[:: rows.step]
