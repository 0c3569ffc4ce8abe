"""Stores a reviewed run, a model, imported files, and a spot-checked and reworked copy of a simulated drive.

    python tests/runs/make_stored_fixture.py

Run it once for each release. Those of earlier releases stay as they are: every later one must open them.
"""

import json
import shutil
import tempfile
from pathlib import Path

import fiftyone as fo

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drives
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.review import load_review

folder = Path(__file__).parent / "stored" / fixy.__version__
drives = simulate_drives(1, seed=1, frames=16, objects=10, lidar=False)
with tempfile.TemporaryDirectory() as media:
    dataset = ingest_scenes([plant_errors(drive, seed=1, rate=0.6)[0] for drive in drives], media_dir=media)
dataset.set_values("filepath", [f"/simulated/{frame}.fo3d" for frame in dataset.values("frame")])

results = fixy.compute_fixy(dataset, scene_field="scene", time_field="timestamp", pose_field="pose")
findings = list(results.findings)
review = load_review(dataset, auditor="simulated")
review.confirm(findings[0])
review.dismiss(findings[1])

folder.mkdir()
dataset.export(str(folder / "dataset"), fo.types.FiftyOneDataset, export_media=False)
results.model.save(folder / "model.json")
expected = {
    "findings": [[f.id, f.kind, f.score, f.reason, len(f.boxes), len(f.proposals)] for f in findings],
    "verdicts": {findings[0].id: "confirmed", findings[1].id: "dismissed"},
}

with tempfile.TemporaryDirectory() as scratch:
    fixy.formats.export_labels(dataset, Path(scratch, "labels"), "kitti")
    imported = fixy.formats.import_kitti(Path(scratch, "labels"), None, media_dir=Path(scratch, "media"))
    (copy,) = imported.distinct("source_copy")
    shutil.copytree(Path(copy).parent, folder / "source_copy")
    expected["imported_boxes"] = imported.count("ground_truth.detections")
    imported.delete()

check = fixy.start_spot_check(dataset, threshold=0.3, auditor="simulated")
check.judge(check.next(), faulty=True)
delivered = dataset.clone()
delivered.delete_labels(ids=[delivered.last().ground_truth.detections[0].id])
review.confirm(findings[2])
review.apply_proposals()
fixy.load_redelivery(dataset, delivered)
mended = load_review(dataset, auditor="simulated").apply_proposals()
dataset.export(str(folder / "reworked"), fo.types.FiftyOneDataset, export_media=False)
expected["reworked"] = {
    "fixed_boxes": mended.boxes,
    "spot_check": [entry.finding.id for entry in fixy.load_spot_check(dataset, number=1).faults()],
    "trend": fixy.compare_deliveries(dataset).trend.boxes.tolist(),
}
(folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
dataset.delete()
