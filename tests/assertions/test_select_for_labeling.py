import fiftyone as fo
import pytest
from checked_datasets import BLIP, FRAMES, GAP, ORDER, sequences, videos
from fiftyone import ViewField as F

from fiftyone_fixy import FixyError, correct_predictions, run_assertions, select_for_labeling


@pytest.mark.slow
def test_rounds_follow_the_assertion_whose_firings_fell(dataset_name):
    dataset = sequences(dataset_name, scenes="abcdefgh")
    run_assertions(dataset, **ORDER)
    first = select_for_labeling(dataset, 4)
    assert set(first.view.values("timestamp")) <= {GAP / 10, BLIP / 10}
    assert (first.number, first.drops, first.rates["appear"]) == (1, {}, 1 / FRAMES)

    # A retrained model, in a field of its own, has lost half of its blips.
    correct_predictions(dataset, out_field="retrained", rules="multibox", **ORDER)
    half = dataset.match(F("scene") > "d")
    correct_predictions(half, out_field="retrained", rules="appear", overwrite=True, **ORDER)
    run_assertions(dataset, "retrained", key="second", **ORDER)
    second = select_for_labeling(dataset, 1, assertions_key="second")
    assert second.drops == {"flicker": 0, "appear": 0.5, "multibox": 0}
    assert second.view.values(["labeling_chosen_by", "labeling_round"]) == (["appear"], [2])

    assert select_for_labeling(dataset, 3, assertions_key="second").chosen_by == {"random": 3}


def test_no_sample_is_chosen_twice_even_in_a_clone_or_an_export(dataset_name, tmp_path):
    dataset = sequences(dataset_name)
    chosen = select_for_labeling(dataset, 4, strategy="random").view.values("filepath")
    clone = dataset.limit(FRAMES).clone(f"{dataset_name}-clone")
    chosen += select_for_labeling(clone, 4, strategy="random").view.values("filepath")
    kind = fo.types.FiftyOneDataset
    clone.export(str(tmp_path), kind, export_media=False)
    imported = fo.Dataset.from_dir(str(tmp_path), kind, name=f"{dataset_name}-imported")
    last = select_for_labeling(imported, 100, strategy="random")
    assert last.number == 3
    assert sorted(chosen + last.view.values("filepath")) == sorted(dataset.values("filepath"))
    with pytest.raises(FixyError, match="No sample is left"):
        select_for_labeling(imported, 1, strategy="random")


def test_uncertainty_sampling_within_a_view(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")
    chosen = select_for_labeling(dataset.match(F("scene") == "b"), 1, strategy="uncertainty")
    assert chosen.view.values(["scene", "timestamp"]) == (["b"], [BLIP / 10])


def test_the_same_seed_gives_the_same_choice(dataset_name):
    dataset = sequences(dataset_name, scenes="ab")
    first, again, other = (
        select_for_labeling(dataset, 5, strategy="random", key=key, seed=seed).sample_ids
        for key, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first == again != other


def test_videos_are_chosen_whole_by_the_rates_of_their_frames(dataset_name):
    dataset = videos(dataset_name)
    run_assertions(dataset, progress=False)
    chosen = select_for_labeling(dataset, 1, fallback="uncertainty")
    assert (len(chosen.view), chosen.rates["flicker"]) == (1, 1 / FRAMES)


def test_refusals(dataset_name):
    dataset = sequences(dataset_name)
    dataset.add_sample_field("my_round", fo.IntField)
    for arguments, cause in (
        ({"budget": 0}, "budget"),
        ({"budget": 1, "strategy": "best"}, "strategy"),
        ({"budget": 1}, "run_assertions"),
        ({"budget": 1, "key": "my"}, "your field 'my_round'"),
    ):
        with pytest.raises(FixyError, match=cause):
            select_for_labeling(dataset, **arguments)
    assert not dataset.has_field("labeling_round")

    select_for_labeling(dataset, 1, strategy="random")
    field = dataset.get_field("labeling_round")
    field.info = {"fixy_rounds": field.info["fixy_rounds"] | {"version": 99}}
    field.save()
    with pytest.raises(FixyError, match="newer"):
        select_for_labeling(dataset, 1, strategy="random")
