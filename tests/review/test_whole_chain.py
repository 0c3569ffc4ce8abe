"""Small random drives, simulated, through audit, confirming, applying, audit, export, import and revert."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from car_park import boxes
from scipy.spatial.transform import Rotation

import fiftyone_fixy as fixy
from fiftyone_fixy.demo import Detector, simulate_drive
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.geometry import transform_boxes

SHAPE = ["x", "y", "z", "length", "width", "height", "yaw"]
NAMES = ["drive 1", "東京", "$x.y", "Straße & Café", "007"]
UTM = (587_000.0, 4_141_000.0, 30.0)
LIKELY = 0.5

# From a table of labels to their ids. The first three follow objects.
IDS = {
    "numbers": lambda labels: labels.track,
    "text": lambda labels: "obj-" + labels.track.astype(str),
    "for each class": lambda labels: labels.groupby("label").track.rank(method="dense").astype(int),
    "for each box": lambda labels: np.arange(len(labels)),
    "counted in each frame": lambda labels: labels.groupby("frame").cumcount(),
    "none": lambda labels: None,
}


@dataclass(frozen=True)
class Case:
    seed: int
    name: str
    fps: float
    frames: int
    ids: str
    detector: bool
    clouds: bool
    empty_frames: int
    coordinates: str
    least_score: float  # of the findings that are confirmed
    format: str

    @classmethod
    def drawn(cls, seed):
        rng = np.random.default_rng(seed)
        choices = [
            NAMES,
            [2, 5, 10, 10, 20],
            [8, 12, 16, 24],
            [*IDS, "numbers", "text"],
            [True, True, True, False],
            [True, False, False],
            [0, 0, 1, 2],
            ["sensor", "sensor", "world", "no poses"],
            [0.0, LIKELY],
            ["table", "openlabel", "supervisely", "nuscenes"],
        ]
        return cls(seed, *(options[rng.integers(len(options))] for options in choices))


def load(case, name, folder):
    detectors = [Detector()] * case.detector
    options = {"frames": case.frames, "fps": case.fps, "objects": 12, "range_m": 30, "detectors": detectors}
    scene, _ = plant_errors(simulate_drive(case.seed, **options), case.seed, rate=0.4)
    poses, frame = scene.frames.world_from_frame.copy(), scene.boxes.frame
    frames = pd.DataFrame({"scene": case.name, "frame": range(case.frames), "timestamp": scene.frames.time_s})
    shape = scene.boxes.shape
    if case.coordinates == "world":
        poses[:, :3, 3] += UTM
        shape = transform_boxes(shape, poses[frame])
    if case.coordinates != "no poses":
        frames[["pose_x", "pose_y", "pose_z"]] = poses[:, :3, 3]
        frames[["pose_qx", "pose_qy", "pose_qz", "pose_qw"]] = Rotation.from_matrix(
            poses[:, :3, :3]
        ).as_quat()
    if case.clouds:
        frames["lidar"] = [str(folder / f"{number}.bin") for number in frames.frame]
        for number, path in enumerate(frames.lidar):
            np.pad(scene.load_points(number), [(0, 0), (0, 1)]).astype("f4").tofile(path)

    rows = pd.DataFrame(shape, columns=SHAPE).assign(frame=frame, label=scene.class_names())
    labels = rows.assign(track=scene.boxes.identity)[scene.human]
    emptied = np.random.default_rng(case.seed).choice(case.frames, case.empty_frames, replace=False)
    labels = labels[~labels.frame.isin(emptied)]
    labels = frames.merge(labels.assign(track=IDS[case.ids]).astype({"track": object}), how="left")
    found = frames.merge(rows.assign(confidence=scene.boxes.confidence)[~scene.human], how="left")
    results = found if case.detector else ()
    return fixy.formats.import_table(labels, name, results=results, media_dir=folder, progress=False)


def audit(dataset, case):
    layout = {"scene_field": "scene", "time_field": "timestamp", "progress": False, "num_workers": 1}
    layout["pose_field"] = None if case.coordinates == "no poses" else "pose"
    return fixy.compute_fixy(dataset, "predictions" if case.detector else None, **layout)


def labels_by_frame(dataset):
    return [frame or [] for frame in dataset.sort_by("timestamp").values("ground_truth.detections")]


def ids_used_twice(dataset, case):
    """By frame, how many boxes have an id that another has too."""
    per_class, twice = case.ids == "for each class", []
    for frame in labels_by_frame(dataset):
        ids = Counter((box.index, per_class and box.label) for box in frame if box.index is not None)
        twice.append(ids.total() - len(ids))
    return np.array(twice)


def track_lengths(dataset):
    return sorted(dataset.count_values("ground_truth.detections.index").values())


def shapes(dataset, placed):
    """The frames that have boxes, each as its sorted classes and (n, 8) numbers."""
    for frame in filter(None, labels_by_frame(dataset)):
        turns = [(np.cos(box.rotation[2]), np.sin(box.rotation[2])) for box in frame]
        numbers = np.array(
            [[*box.dimensions, *box.location, *turn] for box, turn in zip(frame, turns, strict=True)]
        )
        yield sorted(box.label for box in frame), np.sort(numbers[:, : 8 if placed else 3], axis=0)


def new_findings_on(label_ids, dataset, review, case):
    """The likely ones, on these labels' tracks, that nobody has judged."""
    labels = [box for frame in labels_by_frame(dataset) for box in frame]
    tracks = {box.fixy_track for box in labels if box.id in label_ids}
    on_them = {box.id for box in labels if box.fixy_track in tracks}
    findings = (entry.finding for entry in review.queue(None, min_score=LIKELY, learn=False))
    # Where nothing shows an object in an emptied frame, that frame's fix cannot draw it.
    findings = (f for f in findings if not (case.empty_frames and f.kind == "missing_label"))
    return [
        f"{f.score:.2f} {f.kind}: {f.reason}" for f in findings if on_them & {b.label_id for b in f.boxes}
    ]


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 30))]
)
def test_a_drive_comes_through_every_step(seed, dataset_name, tmp_path):
    print(case := Case.drawn(seed))
    dataset = load(case, dataset_name, tmp_path)
    audit(dataset, case)
    review, delivered, twice = fixy.load_review(dataset), boxes(dataset), ids_used_twice(dataset, case)
    for entry in review.queue(None, min_score=case.least_score, learn=False):
        review.confirm(entry)
    done = review.apply_proposals().done
    print(*(f"applied {f.score:.2f} {f.kind}: {f.reason}" for f in done), sep="\n")
    assert (ids_used_twice(dataset, case) <= twice).all()
    if case.ids == "for each box":
        assert set(dataset.count_values("ground_truth.detections.index").values()) == {1}

    audit(dataset, case)
    changed = {name for name, box in boxes(dataset).items() if box != delivered.get(name)}
    # A faint finding is mostly wrong, and a ruined drive is audited only once it is mended.
    trusted = all(finding.score >= LIKELY and finding.kind != "bad_scene" for finding in done)
    new = new_findings_on(changed, dataset, review, case) if trusted else []

    path = tmp_path / ("mended.csv" if case.format == "table" else "mended")
    fixy.formats.export_labels(dataset, path, case.format)
    importer = getattr(fixy.formats, f"import_{case.format}")
    again = importer(path, f"{dataset_name}-again", media_dir=tmp_path, progress=False)
    assert again.distinct("scene") == [case.name]
    assert ids_used_twice(again, case).sum() <= twice.sum()
    if case.ids in ("numbers", "text"):
        assert track_lengths(again) == track_lengths(dataset)
    placed = case.coordinates != "world" or case.format == "table"  # the others keep boxes by the sensor
    for (classes, numbers), expected in zip(shapes(again, placed), shapes(dataset, placed), strict=True):
        assert (classes, numbers) == (expected[0], pytest.approx(expected[1], abs=2e-3))

    assert (review.revert_proposals().left, boxes(dataset)) == ([], delivered)
    assert new == []
