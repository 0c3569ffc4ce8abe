import re
from pathlib import Path

import pytest

import fiftyone_fixy as fixy
from fiftyone_fixy import FixyError
from fiftyone_fixy.app.review import fixing
from fiftyone_fixy.checks import registry
from fiftyone_fixy.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "language.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
(OWN_KIND,) = (example for example in EXAMPLES if "checks.register" in example)
(ENTRY_POINT,) = re.findall(r'fiftyone_fixy.checks"]\n(.*)', PAGE.read_text())
LAYOUT = {"scene_field": "scene", "time_field": "timestamp", "pose_field": "pose"}


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", dict(registry._REGISTERED))
    registry._offered.cache_clear()
    yield
    registry._offered.cache_clear()


@pytest.mark.slow
def test_the_examples_run_and_the_graph_explains_the_finding(small_demo):
    page = {"dataset": small_demo}
    exec("\n".join(EXAMPLES), page)

    finding, explained = page["finding"], page["scores"].evidence(0)
    assert "VolumeDistribution" in [evidence.name for evidence in explained]
    by_rule = finding.evidence[: len(explained)]  # doubts follow
    assert [e.contribution for e in explained] == pytest.approx([e.contribution for e in by_rule])
    assert sorted(small_demo.list_runs()) == ["mine", "overlap", "plain"]
    for scene, kind, cause in [("nowhere", finding.kind, "no scene"), (finding.scene, "ghost", "no rule")]:
        with pytest.raises(FixyError, match=cause):
            page["results"].graph(scene, kind, spec=page["spec"])


@pytest.mark.slow
def test_a_registered_kind_reaches_workers_and_is_reviewed_where_it_is_unknown(small_demo):
    exec(OWN_KIND, {"__name__": "notebook"})
    results = fixy.compute_fixy(small_demo, num_workers=2, progress=False, **LAYOUT)
    fixy.checks.unregister("out_of_range")

    finding = results.findings.where(kinds=["out_of_range"])[0]
    assert finding.score > 0.9
    assert fixy.tag_for_relabeling(small_demo, kinds="out_of_range")[0].id == finding.id
    review = fixy.load_review(small_demo)
    drawn = fixing.pictures(
        review, [{"id": finding.id, "sample_id": finding.sample_id, "reason": finding.reason}]
    )
    assert "nearest range" in str(drawn)
    assert "fix: delete" in str(drawn)
    labels = small_demo.count("ground_truth.detections")
    review.confirm(finding)
    review.apply_proposals()
    assert small_demo.count("ground_truth.detections") == labels - len(finding.proposals)


@pytest.mark.slow
def test_an_installed_kind_is_found_by_the_command_line_and_counts_at_the_gate(
    small_demo, tmp_path, monkeypatch
):
    (tmp_path / "our_checks.py").write_text(OWN_KIND.replace("@checks.register", ""))
    (info := tmp_path / "our_checks-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: our-checks\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fiftyone_fixy.checks]\n" + ENTRY_POINT.replace('"', ""))
    results = fixy.compute_fixy(small_demo, progress=False, **LAYOUT)
    allowed = len(results.findings.where(min_score=0.9))
    gate = ["audit", small_demo.name, "--fail-above", "0.9", "--allow", str(allowed)]
    with pytest.raises(SystemExit, match="0"):
        main(gate)

    monkeypatch.syspath_prepend(tmp_path)
    registry._offered.cache_clear()
    with pytest.raises(SystemExit, match="3"):
        main(gate)
    assert fixy.load_results(small_demo).findings.count_kinds()["out_of_range"]
