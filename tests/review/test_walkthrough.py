"""Runs the code of docs/walkthrough.md on the real Lyft episode."""

import json
import re
import shutil
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough.md"


def figures(path):
    frames = json.loads(path.read_text())["frames"]
    return {figure["key"]: figure for frame in frames for figure in frame["figures"]}


def test_a_delivery_from_end_to_end(real_data, dataset_name, tmp_path):
    redelivery, delivery = real_data / "lyft-supervisely", tmp_path / "delivery"
    shutil.copytree(redelivery, delivery, copy_function=shutil.copyfile)
    (sound,), (reversed_,) = (
        redelivery.rglob("annotation.json"),
        redelivery.rglob("annotation-before-fix.json"),
    )
    shutil.copyfile(reversed_, delivery / sound.relative_to(redelivery))

    names = {"delivery": delivery, "redelivery": redelivery, "name": dataset_name, "folder": tmp_path}
    names["is_faulty"] = lambda entry: True
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(block, names)

    assert "headed in reverse" in names["gate"].causes[0]
    assert names["decision"].outcome == "reject"
    report = (tmp_path / "report.html").read_text()
    assert "Every heading points backwards." in report and "reject" in report.lower()
    assert "bad_scene" in {finding.kind for finding in names["rework"].fixed}
    assert "broken_rule" in {finding.kind for finding in names["rework"].still_wrong}

    (exported,) = (tmp_path / "mended").rglob("annotation.json")
    before, after = figures(sound), figures(exported)
    assert before.items() <= after.items()
    assert len(after) - len(before) == names["applied"].boxes > 0
