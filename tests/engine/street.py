"""Small scenes written out box by box, for tests that need to know exactly what is there."""

import numpy as np

from fiftyone_fixy.engine import Settings, fit
from fiftyone_fixy.geometry import transform_boxes
from fiftyone_fixy.scene import Boxes, Frames, Scene, Source

CAR, PERSON = (4.5, 1.8, 1.5), (0.7, 0.7, 1.75)
GROUND = -1.8


class Street:
    """Objects are placed in world coordinates, and the ego drives along x."""

    def __init__(self, frames=20, fps=10.0, ego_mps=0.0, poses=True, detectors=("predictions",)):
        self.time_s = np.arange(frames) / fps
        self.poses = np.tile(np.eye(4), (frames, 1, 1))
        self.poses[:, 0, 3] = ego_mps * self.time_s
        self.with_poses, self.fields = poses, ("ground_truth", *detectors)
        self.known = np.ones((frames, len(self.fields)), bool)
        self.rows, self.objects, self.random = [], 0, np.random.default_rng(0)

    def add(self, x, y, *, speed=0.0, yaw=0.0, size=CAR, label="car", labelled=None, detected=None, **more):
        """`labelled` and `detected` are frames, all by default. `edit(frame, box)` may spoil a label."""
        self.objects += 1
        for frame, time_s in enumerate(self.time_s):
            centre = complex(x, y) + speed * time_s * np.exp(1j * yaw)
            shape = np.array([centre.real, centre.imag, GROUND + size[2] / 2, *size, yaw])
            box = {"frame": frame, "ignored": more.get("ignored", False)}
            if labelled is None or frame in labelled:
                drawn = dict(box, source=0, shape=shape.copy(), label=label, confidence=np.nan)
                drawn["identity"] = more.get("identity", self.objects)
                more.get("edit", lambda *_: None)(frame, drawn)
                self.rows.append(drawn)
            for source in more.get("sources", range(1, len(self.fields))):
                if detected is None or frame in detected:
                    noisy = shape + self.random.normal(0, [0.05, 0.05, 0.03, 0.05, 0.03, 0.03, 0.01])
                    sure = more.get("confidence", 0.8) + self.random.normal(0, 0.03)
                    called = more.get("called", label)
                    self.rows.append(
                        dict(box, source=source, shape=noisy, label=called, confidence=sure, identity=-1)
                    )
        return self

    def park(self, cars=8, **options):
        """Sound, labelled cars on both sides, ahead of the ego."""
        for number in range(cars):
            size = np.multiply(CAR, self.random.uniform(0.93, 1.07, 3))
            self.add(12 + 8 * (number // 2), 6 if number % 2 else -6, size=size, **options)
        return self

    def scene(self, name="street", **options):
        rows = sorted(self.rows, key=lambda row: row["frame"])

        def column(key, kind):
            return np.array([row[key] for row in rows], kind)

        frame, count = column("frame", int), len(self.time_s)
        classes, codes = np.unique(column("label", str), return_inverse=True)
        shape = transform_boxes(column("shape", float).reshape(-1, 7), np.linalg.inv(self.poses)[frame])
        return Scene(
            name,
            tuple(Source(field, number == 0) for number, field in enumerate(self.fields)),
            tuple(map(str, classes)),
            Frames(
                np.array([f"{name}-{n}" for n in range(count)], object),
                self.time_s,
                self.known,
                np.ones(count, bool),
                self.poses if self.with_poses else None,
            ),
            Boxes(
                frame,
                column("source", int),
                shape,
                codes,
                column("confidence", float),
                column("identity", int),
                np.arange(len(rows)).astype(str).astype(object),
                column("ignored", bool),
                np.ones(len(rows), bool),
            ),
            **options,
        )


def audit(scene, **settings):
    """The scene's result, and the model learned from it alone."""
    scene = scene.scene() if isinstance(scene, Street) else scene
    fitted = fit([scene], Settings(**settings))
    return fitted.score(scene), fitted.model


def findings(scene, least=0.05, **settings):
    return [finding for finding in audit(scene, **settings)[0].findings if finding.score >= least]


def kinds(scene, least=0.05, **settings):
    return [finding.kind for finding in findings(scene, least, **settings)]


def spoil(frames, **changes):
    """An `edit` that sets keys of the label, or adds `by` to its shape, in these frames."""

    def edit(frame, box):
        if frame in frames:
            box.update({key: value for key, value in changes.items() if key != "by"})
            box["shape"] += changes.get("by", 0)

    return edit
