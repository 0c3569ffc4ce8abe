import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from street import PERSON, Street, findings

from fiftyone_fixy import FixyError, Spec, loa
from fiftyone_fixy.engine import Model, Settings, compile_graph, fit, score_scene
from fiftyone_fixy.loa import KDEObsDistribution, Rule
from fiftyone_fixy.loa.logistic import fit_logistic


class VolumeDistribution(KDEObsDistribution):
    def feature(self, box):
        vol = box.width * box.height * box.length
        return vol


def graph_of(street, rule):
    scene, settings = street.scene(), Settings(spec=Spec("mine", {"missing_track": rule}))
    return compile_graph(scene, fit([scene], settings).model, "missing_track", settings)


def two_missed():
    return Street().park(12).add(20, 0, labelled=()).add(35, 1, size=(9, 3, 3), labelled=())


def ranked_x(street, *features):
    return [
        round(f.location[0])
        for f in findings(street, 0, spec=Spec("mine", {"missing_track": Rule.mean(features)}))
    ]


def test_the_worked_example_of_section_6():
    volume = loa.ObservationFeature(
        lambda box: np.array([0.37, 0.39]), name="volume", distribution=loa.HandWritten()
    )
    speed = loa.TransitionFeature(lambda step: np.array([0.21]), name="speed", distribution=loa.HandWritten())
    graph = graph_of(Street(frames=2).add(10, 0, labelled=()), Rule.mean([volume, speed]))
    assert graph.score_tracks().total == pytest.approx([-1.17], abs=0.005)
    assert [(factor.feature, factor.rows) for factor in graph.factors] == [
        ("volume", (0,)),
        ("volume", (1,)),
        ("speed", (0, 1)),
    ]
    assert graph.score([0, 1]).total == pytest.approx([-1.17], abs=0.005)
    assert graph.score_observations().total == pytest.approx(np.log([0.37 * 0.21, 0.39 * 0.21]) / 2)
    assert graph.score([1]).evidence(0)[0].name == "speed"


def test_the_papers_feature_runs_as_printed_and_an_objective_turns_it_round():
    assert ranked_x(two_missed(), VolumeDistribution()) == [20, 35]
    assert ranked_x(two_missed(), VolumeDistribution(objective=loa.inverse)) == [35, 20]


def test_a_zero_filters_and_a_one_pardons():
    assert ranked_x(two_missed(), VolumeDistribution(objective=loa.zero_when(lambda box: box.x < 25))) == [35]
    assert ranked_x(two_missed(), VolumeDistribution(objective=loa.one_when(lambda box: box.x > 25))) == [
        35,
        20,
    ]


def test_an_objective_on_the_total():
    spec = Spec("mine", {"missing_track": Rule.mean([VolumeDistribution()], objective=loa.inverse)})
    assert [round(f.location[0]) for f in findings(two_missed(), 0, spec=spec)] == [35, 20]


@pytest.mark.parametrize(
    "feature",
    [
        loa.ObservationFeature(lambda box: (box.length, box.width)),
        loa.ObservationFeature(lambda box: (box.length, box.width, box.height)),
        loa.ObservationFeature(lambda box: float(box.length), one_at_a_time=True),
        loa.ObservationFeature(lambda box: box.length > 6, distribution=loa.Bernoulli()),
        loa.ObservationFeature(
            lambda box: np.where(box.length > 6, "long", "short"), distribution=loa.Categorical()
        ),
        loa.ObservationFeature(
            lambda box: box.length, distribution=loa.Custom(lambda v: stats.norm(*stats.norm.fit(v)))
        ),
        loa.ObservationFeature(
            lambda box: box.length, distribution=loa.HandWritten(lambda metres: 1 / metres)
        ),
        loa.ObservationFeature(lambda box: box.length, source="predictions", by_class=False),
        loa.BundleFeature(lambda bundle: bundle.max(bundle.boxes.length)),
        loa.TransitionFeature(lambda step: step.before.length + step.after.length),
        loa.TrackFeature(lambda track: track.median(track.boxes.length)),
        loa.TrackFeature(lambda track: max(track.boxes.length.tolist()), one_at_a_time=True),
    ],
)
def test_every_kind_of_feature_prefers_the_usual_car_and_survives_saving(feature):
    assert ranked_x(two_missed(), feature) == [20, 35]
    scene, settings = (
        two_missed().scene(),
        Settings(spec=Spec("mine", {"missing_track": Rule.mean([feature])})),
    )
    fitted = fit([scene], settings)
    assert (
        score_scene(scene, Model.from_json(fitted.model.to_json()), settings).findings
        == fitted.score(scene).findings
    )


def test_a_scene_feature_is_one_factor_on_every_box():
    crowd = loa.SceneFeature(lambda scene: 1 / scene.count, name="crowd", distribution=loa.HandWritten())
    (factor,) = graph_of(
        Street(frames=3).add(10, 0, labelled=()).add(20, 0, labelled=()), Rule.mean([crowd])
    ).factors
    assert (factor.value, len(factor.rows)) == (1 / 6, 6)


def test_a_bundle_feature_sees_labels_and_predictions_together():
    agree = loa.BundleFeature(lambda b: b.agree(b.boxes.label), name="agree", distribution=loa.Bernoulli())
    graph = graph_of(Street(frames=2).add(10, 0).add(20, 0, called="van"), Rule.mean([agree]))
    assert [factor.value for factor in graph.factors] == [True, True, False, False]


def test_distributions_are_by_class_unless_pooled():
    street = Street().park(10).add(20, 0, size=PERSON, labelled=()).add(35, 1, labelled=())
    for number in range(20):
        street.add(10 + 2 * number, 10, size=PERSON, label="person")
    assert ranked_x(street, VolumeDistribution()) == [35, 20]
    assert ranked_x(street, VolumeDistribution(by_class=False)) == [20, 35]


def test_a_users_feature_joins_the_default_ranking():
    off_road = loa.TrackFeature(
        lambda track: track.mean(track.boxes.y),
        name="off the road",
        distribution=loa.LogScore(lambda t: -t.mean(t.boxes.y)),
    )
    street = Street().park().add(20, 0, labelled=()).add(20, 3, labelled=())
    first, second = findings(
        street, 0, spec=Spec.default("mine").adding("missing_track", off_road), min_score=0.01
    )
    assert (round(first.location[1]), round(second.location[1])) == (0, 3)
    assert {e.name: e.contribution for e in second.evidence}["off the road"] == pytest.approx(-3, abs=0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Rule([VolumeDistribution]), "give an instance"),
        (lambda: Rule([VolumeDistribution(), VolumeDistribution()]), "own name"),
        (lambda: VolumeDistribution(wieght=2), "no option 'wieght'"),
        (lambda: Spec.default().adding("missing", VolumeDistribution()), "no kind 'missing'"),
        (lambda: ranked_x(two_missed(), loa.ObservationFeature(lambda box: 1.0)), "one_at_a_time"),
        (lambda: ranked_x(two_missed(), VolumeDistribution(source="lidar")), "source 'lidar'"),
        (lambda: findings(two_missed(), spec="best"), "spec must be"),
    ],
)
def test_mistakes_in_a_spec_are_named(make, message):
    with pytest.raises(FixyError, match=message):
        make()


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1.0, 1e4]))
def test_a_density_gives_the_share_of_less_likely_values_in_any_unit(seed, unit):
    values = np.random.default_rng(seed).normal(0, 1, 4000) * unit
    share = loa.KDE().fit(values).probability(np.array([0.0, 1.5, -2.5, 8, 50]) * unit)
    assert share[0] > 0.7
    assert share[1:3] == pytest.approx([0.134, 0.012], abs=0.05)
    assert share[2] > share[3] > share[4] > 0


def test_hidden_mistakes_are_counted_and_do_not_flatten_the_weights():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(6000), random.normal(0, 2, 6000)])
    real = random.random(6000) < 1 / (1 + np.exp(-3 * design[:, 1]))
    labelled = real & (random.random(6000) > 0.1)
    weights, rate = fit_logistic(design, labelled, np.zeros(2), np.eye(2) * 0.01, np.ones(6000), hidden=True)
    assert rate == pytest.approx(0.1, abs=0.02)
    assert weights[1] == pytest.approx(3, abs=0.5)
