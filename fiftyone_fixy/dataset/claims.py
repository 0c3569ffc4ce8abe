"""One writer at a time for each dataset and key.

The holder proves that it is alive by counting up in the database. That needs no clock in common and
no knowledge of another machine's processes.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import uuid4

import pymongo
from pymongo.database import Database
from pymongo.errors import DuplicateKeyError, PyMongoError

from ..errors import FixyError

COLLECTION = "fixy_claims"
BEAT_S = 0.5
LAPSE_S = 15.0  # a claim that is silent for this long belongs to a dead run
RELEASE_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class Claim:
    dataset_id: str
    key: str
    token: str

    @property
    def slot(self) -> dict[str, str]:
        return {"_id": f"{self.dataset_id}/{self.key}"}

    @property
    def held(self) -> dict[str, str]:
        return self.slot | {"token": self.token}

    def check(self, database: Database) -> None:
        """Stops a run that was taken for dead, and the workers that a stopped run left behind."""
        if database[COLLECTION].find_one(self.held) is None:
            raise FixyError(f"This run no longer holds the key {self.key!r}: another has taken it over")


@contextmanager
def hold_claim(database: Database, dataset_id: str, key: str, busy: str = "") -> Iterator[Claim]:
    """Refuses if a live run holds the key, in the words `busy` if given, and outwaits a dead one."""
    claim = Claim(dataset_id, key, uuid4().hex)
    if not _take(database, claim):
        advice = "Wait for it to end, or choose another key"
        raise FixyError(busy or f"Another run is using the key {key!r} on this dataset. {advice}")
    released = threading.Event()
    threading.Thread(target=_beat, args=(database, claim, released), daemon=True).start()
    try:
        yield claim
    finally:
        released.set()
        # If the database is away, the claim lapses by itself.
        with suppress(PyMongoError), pymongo.timeout(RELEASE_TIMEOUT_S):
            database[COLLECTION].delete_one(claim.held)


def _take(database: Database, claim: Claim) -> bool:
    claims = database[COLLECTION]
    first_seen, deadline = None, time.monotonic() + LAPSE_S
    while True:
        with suppress(DuplicateKeyError):
            claims.insert_one(claim.held | {"beats": 0})
            return True
        if (holder := claims.find_one(claim.slot)) is None:
            continue
        first_seen = first_seen or holder
        if holder != first_seen:
            return False
        if time.monotonic() > deadline:
            claims.delete_one(holder)
        else:
            time.sleep(BEAT_S / 2)


def _beat(database: Database, claim: Claim, released: threading.Event) -> None:
    while not released.wait(BEAT_S):
        with suppress(PyMongoError):
            database[COLLECTION].update_one(claim.held, {"$inc": {"beats": 1}})
