import pytest
from audited import audit, make_dataset

import fiftyone_fixy as fixy
from fiftyone_fixy.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, arguments)))
    return end.value.code


@pytest.mark.slow
def test_from_a_draft_to_verdicts_that_last(dataset_name, tmp_path):
    dataset, path = make_dataset(dataset_name, 1), tmp_path / "rules.yaml"
    counts = map(len, dataset.values("ground_truth.detections.id"))
    dataset.set_values("ground_truth.detections.colour", [["red"] * n for n in counts], dynamic=True)
    assert run("guideline", dataset.name, "--output", path) == 0
    assert run("guideline", dataset.name, "--output", path) == 1
    assert "colour: [red]" in path.read_text()
    assert not audit(dataset, guideline=path).findings.where(kinds="broken_rule")

    sample = dataset.first()
    box = sample.ground_truth.detections[0]
    box.colour, box.dimensions = "<b>", [90.0, *box.dimensions[1:]]
    sample.save()
    assert run("audit", dataset.name, "--changed-only") == 0
    review = fixy.load_review(dataset)
    queue = [
        entry for entry in review.queue(20, kinds="broken_rule") if entry.finding.boxes[0].label_id == box.id
    ]
    (colour,) = [entry for entry in queue if "to be one of red" in entry.finding.reason]
    review.dismiss(colour)

    path.unlink()
    results = fixy.load_results(dataset).rerun(progress=False)
    left = [entry.finding.reason for entry in fixy.load_review(dataset).queue(20, kinds="broken_rule")]
    assert sorted(left) == sorted(entry.finding.reason for entry in queue if entry is not colour) != []
    assert not fixy.check_gate(results, allow=100).causes
    assert results.graph(results.findings[0].scene, "broken_rule").score_tracks().score.size == len(queue)


def test_a_rule_that_could_not_be_checked_fails_the_gate(dataset_name, tmp_path):
    (tmp_path / "rules.yaml").write_text("min_points: 10")
    results = audit(make_dataset(dataset_name, 1), guideline=tmp_path / "rules.yaml")
    (cause,) = fixy.check_gate(results, allow=100).causes
    assert "min_points could not apply" in cause


def test_a_table_s_attributes_are_held_to_it_under_the_vendor_s_names(dataset_name, tmp_path):
    rows = [f"{frame},1,car,{frame},0,0,4,2,1.5,0,TRUE,{'ab'[frame // 3]}" for frame in range(4)]
    (table := tmp_path / "labels.csv").write_text(
        "\n".join(["frame,track,label,x,y,z,l,w,h,yaw,isParked,Door state", *rows])
    )
    (rules := tmp_path / "rules.yaml").write_text(
        "attributes: {isParked: [true, false]}\nconstant: [Door state]"
    )
    dataset = fixy.formats.import_table(table, dataset_name, fps=10, progress=False)
    results = fixy.compute_fixy(dataset, None, time_field="timestamp", guideline=rules, progress=False)
    (breach,) = results.findings.where(kinds="broken_rule")
    assert "has the Door state 'b'" in breach.reason
