import time

import pymongo
import pytest

from fiftyone_fixy import FixyError
from fiftyone_fixy.dataset import claims


@pytest.fixture
def db(database):
    with pymongo.MongoClient(database) as client:
        yield client.claims
        client.drop_database("claims")


def test_a_live_claim_refuses_the_same_key_but_no_other(db):
    with claims.hold_claim(db, "dataset", "fixy") as first:
        with pytest.raises(FixyError, match="Another run is using the key 'fixy'"):
            claims.hold_claim(db, "dataset", "fixy").__enter__()
        with claims.hold_claim(db, "dataset", "other"), claims.hold_claim(db, "another", "fixy"):
            first.check(db)
    assert db[claims.COLLECTION].count_documents({}) == 0


def test_a_silent_claim_is_taken_over_and_its_holder_can_no_longer_write(db, monkeypatch):
    monkeypatch.setattr(claims, "LAPSE_S", 0.5)
    silent = claims.Claim("dataset", "fixy", "token")
    db[claims.COLLECTION].insert_one(silent.held | {"beats": 7})

    started = time.monotonic()
    with claims.hold_claim(db, "dataset", "fixy") as claim:
        assert time.monotonic() - started >= 0.5
        claim.check(db)
        with pytest.raises(FixyError, match="no longer holds"):
            silent.check(db)
