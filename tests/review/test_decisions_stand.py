"""Neither a skip nor an export undoes what somebody decided."""

import json

import pytest
from car_park import confirm_all
from reviewed import first, tagged

from fiftyone_fixy import FixyError
from fiftyone_fixy.review import load_review


def test_a_skip_leaves_a_decision_and_every_verdict_marks_its_sample_as_changed(lot):
    review = load_review(lot)
    twin, missed = first(review, "duplicate_label"), first(review, "missing_track")
    review.confirm(twin)
    tags, times = tagged(lot), [lot[missed.finding.sample_id].last_modified_at]
    for act in (lambda: review.dismiss(missed), lambda: review.skip(missed), review.undo):
        act()
        times.append(lot[missed.finding.sample_id].last_modified_at)
    review.skip(review.entry(twin))
    assert ([review.entry(e).verdict for e in (twin, missed)], tagged(lot)) == (
        ["confirmed", "dismissed"],
        tags,
    )
    assert times == sorted(set(times))


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_an_export_replaces_only_an_export_of_this_dataset(lot, tmp_path, suffix):
    review, path = load_review(lot), tmp_path / f"out.{suffix}"
    assert review.export(path) == review.export(path) == 0
    confirm_all(review)
    assert review.export(path) == review.export(path) == 4
    ours = path.read_text()
    with_a_column = ours.replace("scene", "answer,scene" if suffix == "csv" else 'answer": 1, "scene', 1)
    of_another = ours
    for sample_id in lot.values("id"):
        of_another = of_another.replace(sample_id, "0" * 24)
    for text in ("my labels", json.dumps([1]), with_a_column, of_another):
        path.write_text(text)
        with pytest.raises(FixyError, match="overwrite=True"):
            review.export(path)
        assert path.read_text() == text
    assert review.export(path, overwrite=True) == 4
