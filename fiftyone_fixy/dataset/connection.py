"""How a worker reaches the database without loading FiftyOne."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pymongo import MongoClient
from pymongo.collection import Collection

from .reading import ScenePlan


@dataclass(frozen=True)
class Address:
    """Pickles. It may hold a password, so it never prints."""

    options: tuple[tuple[str, Any], ...] = field(repr=False)

    @classmethod
    def of_fiftyone(cls) -> "Address":
        from fiftyone.core.odm import database

        database.get_db_client()
        return cls(tuple(database._connection_kwargs.items()))

    def collection(self, piece: ScenePlan) -> Collection:
        return _client(self)[piece.database_name][piece.collection_name]


def collection_of(piece: ScenePlan) -> Collection:
    """That of a scene's frames, for a process that has FiftyOne loaded."""
    return Address.of_fiftyone().collection(piece)


@cache
def _client(address: Address) -> MongoClient:
    return MongoClient(**dict(address.options))
