"""What each release stored, from simulated drives, still opens whole."""

import json
from collections import Counter
from pathlib import Path

import fiftyone as fo
import pytest
from audited import audit

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.camera_answers import CameraAnswers
from fiftyone_fixy.dataset.source_copy import load_copy

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def dataset(release, dataset_name):
    return fo.Dataset.from_dir(str(release / "dataset"), fo.types.FiftyOneDataset, name=dataset_name)


@pytest.fixture
def expected(release):
    return json.loads((release / "expected.json").read_text())


def verdicts(dataset):
    return {entry.finding.id: entry.verdict for entry in fixy.load_review(dataset).judged()}


def test_this_release_has_a_fixture():
    assert (STORED / fixy.__version__).is_dir(), "Run tests/runs/make_stored_fixture.py"


def test_the_run_opens_with_its_findings_and_verdicts(dataset, expected):
    results = fixy.load_results(dataset)
    found = [[f.id, f.kind, f.score, f.reason, len(f.boxes), len(f.proposals)] for f in results.findings]
    assert found == expected["findings"]
    assert results.model.task == "labels"
    assert verdicts(dataset) == expected["verdicts"]


@pytest.mark.slow
def test_the_saved_model_finds_the_likely_mistakes_again_and_the_verdicts_survive(release, dataset, expected):
    findings = audit(dataset, model=release / "model.json").findings
    before = Counter(kind for _, kind, score, *_ in expected["findings"] if score > 0.9)
    assert before
    assert not before - Counter(finding.kind for finding in findings)
    assert verdicts(dataset) == expected["verdicts"]


@pytest.mark.parametrize("release", [folder.parent for folder in sorted(STORED.glob("*/reworked"))])
def test_the_spot_check_deliveries_and_fixes_open(release, expected, dataset_name):
    dataset = fo.Dataset.from_dir(str(release / "reworked"), fo.types.FiftyOneDataset, name=dataset_name)
    # The last delivery's boxes are not stored but counted, and an applied fix is not the vendor's.
    assert expected["reworked"] | {"trend": expected["reworked"]["trend"][:-1]} == {
        "spot_check": [entry.finding.id for entry in fixy.load_spot_check(dataset, number=1).faults()],
        "trend": fixy.compare_deliveries(dataset).trend.boxes.tolist()[:-1],
        "fixed_boxes": fixy.load_review(dataset).revert_proposals().boxes,
    }


@pytest.mark.parametrize("release", [folder.parent for folder in sorted(STORED.glob("*/source_copy"))])
def test_the_copy_of_imported_files_opens(release, expected):
    copy = load_copy(next((release / "source_copy").glob("*.json")))
    assert copy.files and all(path.is_file() for path in copy.files.values())
    assert sum(map(len, copy.boxes.values())) == expected["imported_boxes"]


@pytest.mark.parametrize("release", [folder.parent for folder in sorted(STORED.glob("*/mended"))])
def test_the_adjustment_mended_field_lessons_and_guideline_open(release, expected, dataset_name):
    dataset = fo.Dataset.from_dir(str(release / "mended"), fo.types.FiftyOneDataset, name=dataset_name)
    expected = expected["mended"]
    (adjusted,) = (entry for entry in fixy.load_review(dataset).judged() if entry.adjustments)
    assert adjusted.finding.id == expected["adjusted"]
    assert {proposal.dimensions for proposal in adjusted.finding.proposals} == {(4.0, 2.0, 1.5)}
    assert dataset.values("mended.detections.mend_issue") == expected["issues"]
    assert len(fixy.load_model(release / "taught.json").lessons.examples) == expected["lessons"] > 0

    fixy.load_results(dataset).rerun(guideline=release / "guideline.yaml", progress=False)
    fixy.mend_labels(dataset, "mended", progress=False)  # which it would refuse for a field not its own
    assert [4.0, 2.0, 1.5] in dataset.values("mended.detections.dimensions", unwind=True)


@pytest.mark.parametrize("release", [folder.parent for folder in sorted(STORED.glob("*/filmed"))])
def test_a_camera_models_answers_open(release, dataset_name):
    dataset = fo.Dataset.from_dir(str(release / "filmed"), fo.types.FiftyOneDataset, name=dataset_name)
    answers = CameraAnswers(dataset, "simulated")
    assert answers.leading("fixy") == "digest"
    assert dataset.values(f"{answers.field}.detections.label") == [["car"]]
