from typing import Annotated

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest

from fiftyone_fixy.cli import main
from fiftyone_fixy.formats import FORMATS, LabelFormat, register
from fiftyone_fixy.formats.arguments import Help
from fiftyone_fixy.formats.recording import SHAPE, BoxField, Recording


class OneBox:
    """A box of the class that the source names."""

    def __init__(
        self, source: Annotated[str, Help("A class.")], *, at: Annotated[int, Help("Its frame.", int)] = 0
    ):
        self.names, self._label, self._frame = ["only"], source, at

    def __iter__(self):
        rows = pd.DataFrame([{"frame": 0, "label": self._label, **dict.fromkeys(SHAPE, 1.0)}])
        frames = pd.DataFrame({"frame": [self._frame], "timestamp": [0.0]})
        yield Recording("only", frames, {"ground_truth": BoxField(rows, np.ones(1, bool))})


def write_labels(scenes, output):
    output.write_json(
        "labels.json", [[frame.number, box.label] for edits in scenes for frame, box in edits.boxes]
    )


def test_a_registered_format_has_its_function_and_both_commands(dataset_name, tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "one", None)  # so that it is gone afterwards
    import_one = register(LabelFormat("one", OneBox, write_labels))
    assert import_one("bus", dataset_name).distinct("ground_truth.detections.label") == ["bus"]
    assert "at: Its frame." in import_one.__doc__
    for command in (
        ["import", "one", "tram", dataset_name, "--at", "7", "--overwrite"],
        ["export", dataset_name, str(tmp_path), "--format", "one"],
    ):
        with pytest.raises(SystemExit, match="0"):
            main(command)
    assert fo.load_dataset(dataset_name).values("frame") == [7]
    assert (tmp_path / "labels.json").read_text() == '[[7, "tram"]]'
