"""Reaches FiftyOne's database and the samples that a command is about."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..dataset.mongod import embed, find_mongod
from ..errors import FixyError
from ..options import split_pairs
from ..phrases import some_of


def provide_mongod() -> None:
    import fiftyone as fo

    if fo.config.database_uri is None:
        embed(find_mongod())


def connect() -> None:
    import fiftyone as fo

    provide_mongod()
    try:
        fo.dataset_exists("")
    except Exception as error:  # FiftyOne and pymongo raise many kinds here
        raise FixyError(f"Could not open FiftyOne's database: {error}") from error


def load_samples(name: str, view: str | None = None, where: Sequence[str] | None = None) -> Any:
    import fiftyone as fo

    connect()
    if not fo.dataset_exists(name):
        raise FixyError(f"There is no dataset {name!r}. Datasets: {listed(fo.list_datasets())}")
    samples = fo.load_dataset(name)
    if view is not None:
        if not samples.has_saved_view(view):
            raise FixyError(f"There is no saved view {view!r}. Views: {listed(samples.list_saved_views())}")
        samples = samples.load_saved_view(view)
    return match_values(samples, where) if where else samples


def match_values(samples: Any, conditions: Sequence[str]) -> Any:
    import fiftyone as fo

    parsers = {fo.StringField: str, fo.IntField: int, fo.FloatField: float}
    wanted = defaultdict(list)
    for path, text in split_pairs("--where", conditions):
        field = samples.get_field(path, leaf=True)
        parse = next((parse for kind, parse in parsers.items() if isinstance(field, kind)), None)
        if parse is None:
            raise FixyError(f"--where needs a field of text or numbers, and {path!r} is not one")
        try:
            wanted[path].append(parse(text))
        except ValueError:
            raise FixyError(f"--where {path} needs a value of type {parse.__name__}, not {text!r}") from None
    return samples.match({path: {"$in": values} for path, values in wanted.items()})


def listed(names: Sequence[str]) -> str:
    return some_of(names, most=20) or "none"
