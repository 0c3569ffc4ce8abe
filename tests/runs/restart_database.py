"""Kills MongoDB in the middle of a run, starts it again, and checks what is left. Run by test_faults.py."""

import os
import sys

import pytest

from servers import Mongod

with Mongod(sys.argv[1]) as mongod:
    os.environ["FIFTYONE_DATABASE_URI"] = f"{mongod.uri}/?serverSelectionTimeoutMS=3000"
    from audited import audit, documents, make_dataset, model, users_part

    import fiftyone_fixy as fixy
    from fiftyone_fixy.dataset import claims
    from fiftyone_fixy.review import load_review
    from fiftyone_fixy.run import driver

    claims.LAPSE_S = claims.RELEASE_TIMEOUT_S = 0.1
    dataset = make_dataset("restart")
    first = audit(dataset, model=model(), min_score=0.5).findings[0]
    load_review(dataset).dismiss(first)
    audit(dataset, model=model())
    finished = documents(dataset)
    audit(dataset, model=model(), min_score=0.5)
    write = driver.write_scene

    def crash_before_the_last_scene(collection, stored, *args, **kwargs):
        if stored.scene.name == "drive-002":
            mongod.stop()
        return write(collection, stored, *args, **kwargs)

    driver.write_scene = crash_before_the_last_scene
    with pytest.raises(fixy.FixyError, match="connection to the database was lost"):
        audit(dataset, model=model())
    driver.write_scene = write
    mongod.start()

    with pytest.raises(fixy.FixyError, match="incomplete"):
        fixy.load_results(dataset)
    assert users_part(documents(dataset)) == users_part(finished)
    assert audit(dataset, changed_only=True).complete
    assert documents(dataset) == finished and dataset.count("fixy_verdicts") == 1
os._exit(0)  # FiftyOne's exit handler would wait for the database
