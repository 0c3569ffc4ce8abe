"""Small datasets with one known flicker and one known blip."""

import fiftyone as fo

FRAMES = 12
GAP, BLIP = 4, 8
ORDER = {"scene_field": "scene", "time_field": "timestamp", "progress": False}


def cuboid(x, y=0.0, **attributes):
    return fo.Detection(
        **{"label": "car", "confidence": 0.9, **attributes},
        location=[x, y, -1.0],
        dimensions=[4.2, 1.8, 1.5],
        rotation=[0.0, 0.0, 0.0],
    )


def rectangle(x, y=0.0, **attributes):
    return fo.Detection(
        **{"label": "car", "confidence": 0.9, **attributes}, bounding_box=[x / 50, 0.2 + y / 20, 0.1, 0.1]
    )


def output(frame, make):
    steady = [make(10 + 0.5 * frame, index=7, colour="blue" if frame == 2 else "red")] * (frame != GAP)
    return fo.Detections(detections=steady + [make(30, 8, confidence=0.4)] * (frame == BLIP))


def sequences(name, make=cuboid, scenes=("a",)):
    dataset = fo.Dataset(name)
    suffix = "pcd" if make is cuboid else "jpg"
    dataset.add_samples(
        [
            fo.Sample(
                f"/data/{scene}{n}.{suffix}", scene=scene, timestamp=n / 10, predictions=output(n, make)
            )
            for scene in scenes
            for n in range(FRAMES)
        ],
        progress=False,
    )
    return dataset


def videos(name, frame_rate=10):
    dataset = fo.Dataset(name)
    for path in ("/data/one.mp4", "/data/two.mp4"):
        sample = fo.Sample(path, metadata=fo.VideoMetadata(frame_rate=frame_rate))
        for n in range(FRAMES):
            sample.frames[n + 1]["predictions"] = output(n, rectangle)
        dataset.add_sample(sample)
    return dataset


def where(values):
    return [n for n, value in enumerate(values) if value]
