"""Order and time, and what happens without them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from raw_samples import frames, plan, store

from fiftyone_fixy.dataset.reading import listing
from fiftyone_fixy.dataset.reading.planning import plan_one_scene
from fiftyone_fixy.dataset.reading.timeline import in_order


def outline(planned):
    return [(piece.name, len(piece), piece.sequential) for piece in planned.scenes]


@pytest.mark.parametrize(
    ("stamps", "options", "unit", "seconds"),
    [
        ([0.0, 1.0, 2.0], {}, "s", [0, 1, 2]),
        ([0, 1, 2], {"time_unit": "s"}, "s", [0, 1, 2]),
        ([1_700_000_000, 1_700_000_001], {}, "s", [1.7e9, 1.7e9 + 1]),
        ([0, 97, 205, 300, 900], {}, "ms", [0, 0.097, 0.205, 0.3, 0.9]),
        ([5 * 10**11, 5 * 10**11 + 5 * 10**7], {}, "ns", [500, 500.05]),
        ([1_700_000_000_000], {}, "ms", [1.7e9]),
        ([3, 4, 8], {"fps": 2}, None, [1.5, 2, 4]),
    ],
)
def test_stamps_become_seconds(stamps, options, unit, seconds, dataset_name):
    planned = plan(store(dataset_name, frames(len(stamps), timestamp=stamps.__getitem__)), **options)
    assert planned.layout.time_unit == unit
    np.testing.assert_allclose(planned.scenes[0].time_s, seconds, rtol=1e-12)


def test_repeated_stamps_are_counted(dataset_name):
    stamps = [0.0, 0.1, 0.1, 0.3, 0.4, 0.5, 0.5, 0.6, 0.7]
    planned = plan(store(dataset_name, frames(9, timestamp=stamps.__getitem__)))

    np.testing.assert_allclose(planned.scenes[0].time_s, np.arange(8) / 10)
    assert planned.counts == {listing.MOVED_STAMPS: 1, listing.REPEATED_FRAMES: 1}


@given(
    st.lists(st.integers(0, 30).map(lambda n: n / 10) | st.floats(0, 3, width=16), min_size=1), st.randoms()
)
def test_any_stamps_give_one_strict_order(stamps, random):
    def ordered(ids):
        ticks = np.array([stamps[n] for n in ids])
        rows, times = in_order(ticks, [f"{n}.pcd" for n in ids], ids, np.ones(len(ids), int))
        return [ids[row] for row in rows], times.tolist()

    ids = list(range(len(stamps)))
    kept, times = ordered(ids)
    assert len(set(kept)) == len(times) > 0 and (np.diff(times) > 0).all()
    assert ordered(random.sample(ids, len(ids))) == (kept, times)


def test_without_scene_or_time_frames_come_in_batches(dataset_name, monkeypatch):
    monkeypatch.setattr(listing, "BATCH_FRAMES", 8)
    samples = frames(6, "a") + frames(6, "b")
    dataset = store(dataset_name, samples)

    planned = plan(dataset, scene_field=None, time_field=None)
    assert outline(planned) == [("frames 1", 8, False), ("frames 2", 4, False)]
    assert planned.scenes[1].sample_ids == [sample["_id"] for sample in samples[8:]]
    assert "Only the per-frame checks ran. Pass scene_field and time_field" in planned.notes[0]
    last = str(samples[-1]["_id"])
    assert outline(plan(dataset.select(last), scene_field=None, time_field=None)) == [("frames 2", 1, False)]
    assert plan_one_scene(dataset, planned.layout, sample_id=last).sample_ids == [samples[-1]["_id"]]

    assert outline(plan(dataset, time_field=None)) == [("a", 6, False), ("b", 6, False)]
    overlapping = plan(dataset, scene_field=None)
    assert outline(overlapping) == outline(planned) and "Pass scene_field to" in overlapping.notes[0]


def test_nan_is_no_scene(dataset_name):
    dataset = store(dataset_name, frames(drive=lambda n: 1.0 if n < 4 else float("nan")))
    planned = plan(dataset.limit(6), scene_field="drive")
    assert outline(planned) == [("1.0", 4, True), ("frames 1", 2, False)]


def test_pauses_separate_drives_without_a_scene_field(dataset_name):
    dataset = store(dataset_name, frames(10, timestamp=lambda n: n / 10 + 600 * (n >= 4)))
    planned = plan(dataset, scene_field=None)
    assert outline(planned) == [("drive at 0 s", 4, True), ("drive at 600 s", 6, True)]


def test_samples_without_a_scene_or_a_time_are_checked_alone(dataset_name):
    samples = frames(8, "frames 1")
    samples[0]["scene"] = samples[1]["timestamp"] = None
    del samples[2]["scene"]
    planned = plan(store(dataset_name, samples))

    assert sorted(outline(planned)) == [
        ("frames 1", 5, True),
        ("frames 1 (no time)", 1, False),
        ("frames 1'", 2, False),
    ]
    assert planned.counts == {listing.NO_SCENE: 2, listing.NO_TIME: 1}
