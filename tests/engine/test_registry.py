"""A user's kind and a user's features count like ours, and a model outlives changes to either."""

import json
import pickle
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from street import Street, findings, spoil

from fiftyone_fixy import FixyError, Spec, checks, loa, load_model
from fiftyone_fixy.checks import registry
from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.engine import Model, Settings, fit, score_scene
from fiftyone_fixy.engine.codec import encode
from fiftyone_fixy.evaluation import plant_errors

RELEASED_MODEL = Path(__file__).parents[1] / "runs" / "stored" / "0.1.0" / "model.json"


@dataclass(frozen=True)
class Reach:
    usual_m: float


class FarOut(checks.Check):
    kind = "far_out"
    rule = loa.Rule([checks.fact("beyond", "beyond the others", "m", loa.PriorCurve((5, -6), (20, 4)))])

    def learn(self, scenes):
        sideways = np.concatenate([np.abs(scene.shape[scene.human, 1]) for scene in scenes])
        return Reach(float(np.median(sideways)) if len(sideways) else 10.0)

    def candidates(self, scene):
        tracks = super().candidates(scene)
        return tracks.knowing(beyond=tracks.min(np.abs(tracks.boxes.y)) - self.learned.usual_m)

    def draft(self, track):
        return checks.Draft.on(track.boxes, "Far out.", checks.Edits.delete(track.boxes), harm=0.5)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))


@pytest.fixture(scope="module")
def street():
    return Street(frames=5).park().add(20, 46).scene()


def far_out(scene, model):
    (finding,) = (f for f in score_scene(scene, model, Settings()).findings if f.kind == "far_out")
    return finding


def reopened(model, scene):
    return Model.from_json(model.to_json()).for_run(Settings(), scene.sources)


def test_a_registered_kind_ranks_with_its_evidence_fix_and_harm(street):
    checks.register(FarOut)
    finding = far_out(street, reopened(fit([street], Settings()).model, street))
    assert finding.evidence[0][:3] == ("beyond the others", pytest.approx(40), "m")
    assert finding.priority == pytest.approx(finding.score / 2)
    assert [proposal.action for proposal in finding.proposals] == ["delete"] * 5


def test_a_model_brings_its_checks_to_a_worker_that_never_registered_them(street):
    checks.register(FarOut)
    sent = pickle.dumps(fit([street], Settings()).model)
    checks.unregister("far_out")
    assert far_out(street, pickle.loads(sent)).score > 0.9


def test_a_check_that_the_model_lacks_starts_from_priors_and_says_so(street):
    model = fit([street], Settings()).model
    checks.register(FarOut)
    model = reopened(model, street)
    assert "start from priors until you fit again: far_out." in model.notes[-1]
    assert far_out(street, model).evidence[0].value == pytest.approx(36)


def test_a_check_that_is_gone_is_dropped_and_says_so(street):
    checks.register(FarOut)
    model = fit([street], Settings()).model
    checks.unregister("far_out")
    assert reopened(model, street).notes[-1].endswith("learned for: far_out.")


def test_rewording_a_feature_or_renaming_a_class_keeps_what_was_learned(street):
    checks.register(FarOut)
    model = fit([street], Settings()).model

    @dataclass(frozen=True)
    class Extent:
        usual_m: float
        added_later: int = 0

    @checks.register
    class Reworded(FarOut):
        kind = "far_out"
        rule = loa.Rule([checks.fact("beyond", "further out", "m", loa.PriorCurve((5, -6), (20, 4)))])

        def learn(self, scenes):
            return Extent(10.0)

    again = reopened(model, street)
    assert again.notes == model.notes
    assert far_out(street, again).evidence[0][:2] == ("further out", pytest.approx(40))


def test_state_of_another_shape_starts_from_priors(street):
    checks.register(FarOut)
    model = fit([street], Settings()).model
    fitted = model.fitted | {"far_out": replace(model.fitted["far_out"], state={"other_m": 1})}
    model = reopened(replace(model, fitted=fitted, norms=replace(model.norms, area=np.zeros(2))), street)
    assert "norms.area" in model.notes[-2]
    assert "far_out's tolerances" in model.notes[-1]
    assert far_out(street, model).evidence[0].value == pytest.approx(36)


def test_the_released_model_keeps_what_it_learned():
    old, model = json.loads(RELEASED_MODEL.read_text())["model"], load_model(RELEASED_MODEL)
    model = model.for_run(Settings(), Street().scene().sources)
    for name, wording, id in [
        ("missing_track", "frames seen", "frames_seen"),
        ("label_end", "fit to the track's path", "fit_to_the_tracks_path"),
        ("plausibility", "confidence", "confidence"),
    ]:
        rule = old["rules"]["dict"][name]["FittedRule"]
        curve = rule["learned"]["dict"][wording]["dict"]["pooled"]["Curve"]
        assert model.fitted[name].rule.bias == rule["bias"]
        assert (
            model.fitted[name].rule.learned[id]["pooled"].log_odds.tolist() == curve["log_odds"]["array"][2]
        )
    assert (
        encode(model.fitted["id_switch"].state)["$array"] == old["tolerances"]["dict"]["id_switch"]["array"]
    )
    assert model.norms.ground_m == old["norms"]["Norms"]["ground_m"]
    assert not any(name in model.to_json() for name in ("FittedRule", "Curve", "Calibration"))


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (object, "subclass of Check"),
        (type("Nameless", (checks.Check,), {}), "needs a kind"),
        (type("Lawless", (checks.Check,), {"kind": "lawless"}), "needs a rule"),
        (type("Wordy", (FarOut,), {"kind": "far out"}), "one word"),
    ],
)
def test_a_faulty_check_is_refused(check, message):
    with pytest.raises(FixyError, match=message):
        checks.register(check)


@pytest.fixture(scope="module")
def drives():
    return [plant_errors(scene, seed=1, rate=0.3)[0] for scene in simulate_drives(3, frames=20, lidar=False)]


def likely(drives, least, spec=None):
    fitted = fit(drives, Settings(spec=spec))
    return Counter(f.kind for scene in drives for f in fitted.score(scene).findings if f.score > least)


def adding_everywhere(feature):
    spec = Spec.default("mine")
    for kind in checks.kinds():
        spec = spec.adding(kind, feature)
    return spec


def test_an_idle_feature_leaves_every_kinds_likely_findings_likely(drives):
    spec = adding_everywhere(loa.ObservationFeature(lambda box: box.volume, name="volume"))
    before = likely(drives, 0.9)
    assert len(before) >= 5
    assert not before - likely(drives, 0.8, spec)


@pytest.mark.parametrize("distribution", [loa.Contrast(), loa.KDE()])
def test_a_telling_feature_is_learned_where_nothing_supervises_the_rule(distribution):
    street = Street(frames=6).park(40)
    for number in range(12):
        street.add(12 + 8 * number, 30 + number, edit=spoil([5], label="truck"))
    aside = loa.TrackFeature(
        lambda t: t.mean(t.boxes.y), name="aside", distribution=distribution, by_class=False
    )
    found = findings(street, 0.5, spec=Spec.default("mine").adding("wrong_class", aside))
    learned = [e.contribution for f in found for e in f.evidence if e.name == "aside"]
    assert len(learned) == 12
    assert np.mean(learned) > 0.2


@pytest.mark.parametrize("state", [{1: 2.0}, object()])
def test_state_that_a_file_cannot_hold_is_refused(street, state):
    checks.register(
        type("Odd", (checks.Check,), {"kind": "odd", "rule": loa.Rule([]), "learn": lambda *_: state})
    )
    with pytest.raises(FixyError, match="cannot store"):
        fit([street], Settings()).model.to_json()


def test_a_feature_with_nothing_to_learn_from_is_named(street):
    height = loa.ObservationFeature(lambda box: box.z, name="z", distribution=loa.Contrast())
    settings = Settings(spec=Spec.default("mine").adding("id_switch", height))
    notes = fit([street], settings).model.for_run(settings, street.sources).notes
    assert notes[-1].endswith("no example tells by them: 'z' in id_switch.")
