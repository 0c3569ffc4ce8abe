"""JSON files, read so that any fault is reported with its file and place."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FixyError
from ..geometry import SE3, NDArrayFloat, NDArrayInt

Json = dict[str, Any]


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise FixyError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except OSError as error:
        raise FixyError(f"Cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    with _opening(path):
        return path.read_text("utf-8-sig")


def read_json(path: Path) -> Any:
    try:
        with _opening(path):
            return json.loads(path.read_bytes())
    except FixyError:
        raise
    except json.JSONDecodeError as error:
        raise FixyError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. "
            "The file is cut short, or is not JSON."
        ) from error
    except (RecursionError, ValueError) as error:
        raise FixyError(f"Cannot read {path}: {error}") from error


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Reports data that lacks the shape which its format prescribes."""
    try:
        yield
    except FixyError:
        raise
    except KeyError as error:
        raise FixyError(f"{place}: {error} is missing") from error
    except ValueError as error:
        raise FixyError(f"{place}: {error}") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise FixyError(f"{place} is not laid out as its format prescribes ({error})") from error


def finite(values: Any, *counts: int) -> NDArrayFloat:
    """A list of numbers, of one of these lengths."""
    numbers = np.array(values, float).ravel()
    if len(numbers) not in counts or not np.isfinite(numbers).all():
        raise ValueError(f"expected {' or '.join(map(str, counts))} numbers, not {str(values)[:200]}")
    return numbers


def text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{what} should be text, not {value!r}")
    return value


@dataclass(frozen=True)
class Records:
    """Some of a file's records."""

    path: Path
    records: list[dict[str, Any]]
    positions: NDArrayInt  # of each within the file

    @classmethod
    def of(cls, path: Path, records: Any) -> "Records":
        if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
            raise FixyError(f"{path} should hold a list of records")
        return cls(path, records, np.arange(len(records)))

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: Sequence[int] | NDArrayInt) -> "Records":
        rows = np.asarray(rows, int)
        return Records(self.path, [self.records[row] for row in rows], self.positions[rows])

    def get(self, *keys: str) -> list[Any]:
        """Each record's value under the first of the keys that it has, or None."""
        return [next((record[key] for key in keys if key in record), None) for record in self.records]

    def texts(self, *keys: str) -> list[str]:
        values = self.get(*keys)
        for row, value in enumerate(values):
            if not isinstance(value, str):
                raise self.fault(row, f"{keys[0]!r} should be text, not {value!r}")
        return values

    def numbers(self, *keys: str, count: int | None = None, optional: bool = False) -> NDArrayFloat:
        """(n,), or (n, count) where each value is a list."""
        shape = () if count is None else (count,)

        def parse(values: list[Any]) -> NDArrayFloat | None:
            try:
                numbers = np.array(values, float)
            except (TypeError, ValueError):
                return None
            sound = numbers.shape[1:] == shape and (optional or np.isfinite(numbers).all())
            return numbers if sound or not values else None

        values = self.get(*keys)
        if (numbers := parse(values)) is None:
            row = next(row for row, value in enumerate(values) if parse([value]) is None)
            wanted = f"{count} numbers" if count else "a number"
            raise self.fault(row, f"{keys[0]!r} should be {wanted}, not {values[row]!r}")
        return numbers.reshape(len(values), *shape)

    def poses(self) -> SE3:
        quaternions = self.numbers("rotation", count=4)  # w, x, y, z
        if (zero := ~quaternions.any(axis=1)).any():
            raise self.fault(int(zero.argmax()), "'rotation' is all zeros")
        return SE3.from_quaternion(np.roll(quaternions, -1, axis=1), self.numbers("translation", count=3))

    @cached_property
    def rows_by_token(self) -> dict[str, int]:
        return {token: row for row, token in enumerate(self.texts("token"))}

    def rows_in(self, other: "Records", key: str) -> NDArrayInt:
        """For each record, the row of the other table's record that its `key` points to."""
        row_of, tokens = other.rows_by_token, self.texts(key)
        for row, token in enumerate(tokens):
            if token not in row_of:
                raise self.fault(row, f"its {key} {token!r} is not in {other.path.name}")
        return np.array([row_of[token] for token in tokens], int)

    def follow(self, key: str, other: "Records") -> "Records":
        return other.take(self.rows_in(other, key))

    def fault(self, row: int, problem: str) -> FixyError:
        record = self.records[row]
        token = next((f" ({key} {record[key]})" for key in ("token", "sample_token") if key in record), "")
        return FixyError(f"{self.path}, record {self.positions[row] + 1}{token}: {problem}")
