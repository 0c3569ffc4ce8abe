"""Fits the odds of a bad box (fiftyone_fixy/checks/boxes/odds.json) on simulated mistakes in real labels.

Run it again whenever the estimate or its measures change:

    python benchmarks/boxes/train.py "$FIXY_TEST_DATA"
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from corruptions import corrupt, roughen
from examples import examples
from sklearn.neural_network import MLPClassifier

from fiftyone_fixy.checks import Norms, Settings
from fiftyone_fixy.checks.boxes.detections import detections
from fiftyone_fixy.checks.boxes.odds import WEIGHTS_FILE, Network, squashed
from fiftyone_fixy.checks.boxes.tolerances import Tolerances
from fiftyone_fixy.engine.analysis import Analysis
from fiftyone_fixy.scene import NONE
from fiftyone_fixy.tracking import calibrate

RATE = 0.25  # of tracks that are corrupted
SLOPPY_RATES = (0.1, 0.4)  # of tracks with slight slips, by turns
NETWORKS, UNITS, PENALTY = 4, 16, 6.0  # their log odds are averaged, which makes one wider network
ARGUABLE_FIT = (0.66, 0.85)  # auditors would differ on a track whose worst box fits so, so it teaches nothing
JITTER = np.array([0.05, 0.05, 0.035, 0.03, 0.03, 0.03, 0.025])  # of a team that draws every box anew
SPARSE_S = 0.5  # between the readings of a witness that is seldom asked, as the lidar is


def thinned(scene, step, poses=True):
    frames, boxes = scene.frames, scene.boxes.take(scene.boxes.frame % step == 0)
    kept = {name: values[::step] for name, values in vars(frames).items() if values is not None}
    frames = replace(frames, **kept | ({} if poses else {"world_from_frame": None}))
    return replace(scene, frames=frames, boxes=replace(boxes, frame=boxes.frame // step), cameras=())


def jittered(scene):
    noise = np.random.default_rng(0).normal(0, JITTER, scene.boxes.shape.shape) * scene.human[:, None]
    noise[:, 3:6] *= scene.boxes.shape[:, 3:6]
    return replace(scene, boxes=replace(scene.boxes, shape=scene.boxes.shape + noise))


def deliveries(data):
    """Names, scenes, and how many times to corrupt them."""
    from fiftyone_fixy.formats import FORMATS

    def read(format, path, **options):
        return [item.scene for item in FORMATS[format].read(data / path, lidar=False, **options)]

    first, second = (
        read("kitti", "kitti-tracking", results=data / "kitti-tracking/results" / name, camera=False)
        for name in ("pointrcnn", "pvrcnn")
    )
    yield "KITTI, 10 Hz", first, 2
    yield "KITTI, 2 Hz", [thinned(scene, 5) for scene in first], 2
    yield "KITTI, 5 Hz, jittered", [jittered(thinned(scene, 2)) for scene in first], 2
    yield "KITTI, 5 Hz, no poses", [thinned(scene, 2, poses=False) for scene in second], 2
    yield "nuScenes", read("nuscenes", "nuscenes-mini", results=data / "nuscenes-mini/results/megvii.json"), 4
    yield "Argoverse", read("argoverse", "argoverse2"), 2


def prepared(clean, seed):
    """The scenes corrupted and tracked, their boxes before the mistakes, and their norms."""
    rng = np.random.default_rng(seed)
    sloppy = [roughen(scene, rng, SLOPPY_RATES[sum(seed) % 2]) for scene in clean]
    scenes = [corrupt(scene, rng, RATE)[0] for scene in sloppy]
    calibration = calibrate(scenes)
    analyses = [Analysis(scene, calibration, Settings()) for scene in scenes]
    norms = Norms.learn([analysis.scene for analysis in analyses], calibration)
    for analysis in analyses:
        analysis.measure(norms)
    return [analysis.scene for analysis in analyses], [scene.boxes.shape for scene in clean], norms


def marked(scenes, true_shapes, norms):
    """Deviations with the detector heard in every frame, then in few, then in none."""
    strides = [1, round(SPARSE_S / scenes[0].step_s), 0] if scenes[0].leads.any() else [0]
    for stride in dict.fromkeys(strides):
        for scene in scenes:
            detections(scene)[scene.frame % stride != 0 if stride else slice(None)] = NONE
        tolerances = Tolerances.learn(scenes, norms)
        for number, (scene, true) in enumerate(zip(scenes, true_shapes, strict=True)):
            yield examples(scene, true, norms, tolerances).assign(scene=number, stride=stride)


def inputs_of(table):
    return {name: table[name].to_numpy() for name in table if "." in name}


def fit_network(table):
    table = table[~table.worst_fit.between(*ARGUABLE_FIT)]
    inputs = squashed(inputs_of(table))
    low, high = np.quantile(inputs, [0.001, 0.999], axis=0)
    inputs = inputs.clip(low, high)
    usual, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    scaled, targets = ((inputs - usual) / scale).astype(np.float32), table[["confirmed", "helps"]].to_numpy()
    options = {"solver": "lbfgs", "alpha": PENALTY, "max_iter": 300}
    each = [
        MLPClassifier((UNITS,), "tanh", random_state=n, **options).fit(scaled, targets)
        for n in range(NETWORKS)
    ]
    hidden, output, hidden_bias, output_bias = zip(
        *((*net.coefs_, *net.intercepts_) for net in each), strict=True
    )
    hidden, output = np.hstack(hidden) / scale[:, None], np.vstack(output) / NETWORKS
    return Network(low, high, usual, hidden, np.hstack(hidden_bias), output, np.mean(output_bias, axis=0))


def save(network, table):
    arrays = {name: values.astype(float).round(4).tolist() for name, values in vars(network).items()}
    WEIGHTS_FILE.write_text(json.dumps({"inputs": sorted(inputs_of(table)), "network": arrays}) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="holds kitti-tracking, nuscenes-mini and argoverse2")
    tables = []
    for number, (name, clean, times) in enumerate(deliveries(parser.parse_args().data)):
        for seed in range(times):
            tables += marked(*prepared(clean, [number, seed]))
        print(f"{name}: {sum(map(len, tables)):,} deviations so far")
    table = pd.concat(tables)
    save(fit_network(table), table)


if __name__ == "__main__":
    main()
