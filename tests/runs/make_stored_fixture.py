"""Stores a reviewed run of a simulated drive, its model, imported files, and reworked and mended copies.

    python tests/runs/make_stored_fixture.py

Run it once for each release. Those of earlier releases stay as they are: every later one must open them.
"""

import json
import shutil
import tempfile
from pathlib import Path

import fiftyone as fo

import fiftyone_fixy as fixy
from fiftyone_fixy.dataset.camera_answers import CameraAnswers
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

copy, corners = dataset.clone(), [[-500, -500], [500, -500], [500, 500], [-500, 500]]
(folder / "guideline.yaml").write_text(f"version: 2\nmap_region: {corners}\n")
fixy.load_results(copy).rerun(map_region=corners)
adjusting = load_review(copy, auditor="simulated")
entry = adjusting.queue(1, kinds=["missing_track", "missing_label", "bad_box"])[0]
adjusting.confirm(adjusting.adjust(entry, entry.finding.sample_id, dimensions=[4.0, 2.0, 1.5]))
adjusting.save_model(folder / "taught.json")
fixy.mend_labels(copy, "mended")
copy.export(str(folder / "mended"), fo.types.FiftyOneDataset, export_media=False)
expected["mended"] = {
    "adjusted": entry.finding.id,
    "issues": copy.values("mended.detections.mend_issue"),
    "lessons": len(fixy.load_model(folder / "taught.json").lessons.examples),
}
copy.delete()

filmed, group = fo.Dataset(), fo.Group()
filmed.add_sample(fo.Sample("/simulated/0.jpg", group=group.element("front")))
answers, seen = CameraAnswers(filmed, "simulated"), fo.Detection(label="car", bounding_box=[0, 0, 0.5, 0.5])
answers.add("front", "/simulated/0.jpg", fo.Detections(detections=[seen]))
answers.keep_leading("fixy", "digest")
filmed.export(str(folder / "filmed"), fo.types.FiftyOneDataset, export_media=False)
filmed.delete()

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
