"""The arguments that readers share: fields of results, and chosen scenes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

import pandas as pd

from ..dataset.source_copy import LABEL_FIELD, SOURCE_COPY_FIELD
from ..errors import FixyError
from ..options import split_pairs
from ..phrases import some_of
from .paths import PathLike

PRED_FIELD = "predictions"
IMAGE_LABEL_FIELD = f"{LABEL_FIELD}_2d"
_OUR_FIELDS = {"id", "filepath", "tags", "metadata", "created_at", "last_modified_at", "media_type", "frames"}
_OUR_FIELDS |= {"scene", "frame", "timestamp", "pose", "sensor_origin", "group", "intrinsics", "extrinsics"}
_OUR_FIELDS |= {
    "sample_token",
    "source_file",
    "source_cloud",
    SOURCE_COPY_FIELD,
    LABEL_FIELD,
    IMAGE_LABEL_FIELD,
}

Table: TypeAlias = PathLike | pd.DataFrame
ResultPaths: TypeAlias = Table | Sequence[Table] | Mapping[str, Table] | None

some = partial(some_of, most=25)  # enough to show a table's columns, or a delivery's scenes


class Help(NamedTuple):
    """Describes an argument, for its function's docstring and its command."""

    text: str
    kind: Any = str  # on the command line: str, int, float, bool, list, dict, ResultPaths or None for none
    flag: str | None = None  # where it differs from the argument's name

    def parsed(self, name: str, answer: Any) -> Any:
        """Pairs and results from their list of texts. A path that exists is one, even with an equals sign."""
        if self.kind is dict:
            return dict(split_pairs(self.flag or name, answer))
        if self.kind is not ResultPaths:
            return answer
        named = dict(split_pairs(name, [text for text in answer if "=" in text and not Path(text).exists()]))
        if named and len(named) < len(answer):
            raise FixyError(
                "Give each of the results a field of its own, as FIELD=PATH, or give none a field"
            )
        return named or list(answer)


Results: TypeAlias = Annotated[
    ResultPaths, Help("A detector's results, in this format or as a table; one or several.", ResultPaths)
]
Scenes: TypeAlias = Annotated[Iterable[str] | None, Help("Only the scenes named.", list, "--scene")]
Lidar: TypeAlias = Annotated[bool, Help("Import the point clouds that are there.", bool)]
Cameras: TypeAlias = Annotated[bool, Help("Add each calibrated camera that has images as a slice.", bool)]
Fps: TypeAlias = Annotated[float | None, Help("Frames a second, where the source has no times.", float)]


def result_fields(results: Any, first: str = PRED_FIELD, taken: Iterable[str] = ()) -> dict[str, Any]:
    """A field for each set of results: as the user names them, or `first` and then `first_<file name>`."""
    taken = {*_OUR_FIELDS, *taken}
    if isinstance(results, Mapping):
        for name in results:
            if not re.fullmatch(r"[^\W\d_]\w*", name) or name in taken or name in members_of("Sample"):
                raise FixyError(f"{name!r} cannot name a field of results: use an unused name like {first!r}")
        return dict(results)
    if results is None or isinstance(results, str | Path | pd.DataFrame):
        results = [] if results is None else [results]
    fields: dict[str, Any] = {}
    for number, result in enumerate(results, 1):
        path = Path(str(number) if isinstance(result, pd.DataFrame) else result)
        stem = path.name if path.is_dir() else path.stem
        fields[unused_name(f"{first}_{stem}" if fields else first, {*taken, *fields})] = result
    return fields


@cache
def members_of(fiftyone_class: str) -> frozenset[str]:
    """The names that a field or attribute would hide."""
    import fiftyone as fo

    return frozenset(dir(getattr(fo, fiftyone_class)))


def unused_name(text: str, taken: Iterable[str]) -> str:
    """The text as a name for a field."""
    name = re.sub(r"[\W_]+", "_", text.casefold()).strip("_")
    return unused_name(f"{name}_2", taken) if name in taken else name


def choose(wanted: str | Iterable[str] | None, available: Sequence[str], what: str) -> list[str]:
    chosen = {wanted} if isinstance(wanted, str) else set(wanted or available)
    if unknown := sorted(chosen - set(available)):
        raise FixyError(f"There is no {what} {unknown[0]!r}. There are: {some(available)}")
    return [name for name in available if name in chosen]
