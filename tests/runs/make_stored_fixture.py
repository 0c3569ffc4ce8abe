"""Stores a reviewed run and a saved model, from a simulated drive, as this release makes them.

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

shutil.rmtree(folder, ignore_errors=True)
dataset.export(str(folder / "dataset"), fo.types.FiftyOneDataset, export_media=False)
results.model.save(folder / "model.json")
expected = {
    "findings": [[f.id, f.kind, f.score, f.reason, len(f.boxes), len(f.proposals)] for f in findings],
    "verdicts": {findings[0].id: "confirmed", findings[1].id: "dismissed"},
}
(folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
dataset.delete()
