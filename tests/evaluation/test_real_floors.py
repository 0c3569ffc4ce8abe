"""The ranking must not get worse on real labels. The floors lie a little under what it reaches."""

import pytest

from fiftyone_fixy.evaluation import evaluate_scenes
from fiftyone_fixy.formats import FORMATS

FLOORS = {  # on KITTI and on nuScenes
    "AP": (0.86, 0.67),
    "undone": (0.67, 0.42),
    "missing_track": (0.85, 0.4),
    "missing_label": (0.65, 0.66),
    "wrong_class": (0.9, 0.72),
    "bad_box": (0.84, 0.54),
    "spurious_label": (0.82, 0.66),
    "duplicate_label": (0.93, 0.87),
    "id_switch": (0.93, 0.77),
}


def read(name, real_data):
    if name == "kitti":
        root = real_data / "kitti-tracking"
        sequences = ["0002", "0004", "0005", "0010", "0011", "0013", "0014"]
        return FORMATS[name].read(root, results=root / "results/pointrcnn", sequences=sequences)
    return FORMATS[name].read(
        real_data / "nuscenes-mini", results=real_data / "nuscenes-mini/results/megvii.json"
    )


@pytest.mark.parametrize(("column", "name"), [(0, "kitti"), (1, "nuscenes")])
def test_planted_errors_are_ranked_first_and_mended(real_data, column, name):
    scenes = [recording.scene for recording in read(name, real_data)]
    table = evaluate_scenes(scenes, plantings=1, rate=0.3).table
    figures = table.iloc[0]
    assert {key: figures[key] for key, floors in FLOORS.items() if not figures[key] >= floors[column]} == {}
    assert figures["AP"] > 2 * table["AP"].iloc[1:].max()
