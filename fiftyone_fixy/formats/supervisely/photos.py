"""The images that go with a dataset's clouds, as cameras."""

from collections import defaultdict
from pathlib import Path

from ...scene import CameraStream
from ..cameras import Shot, camera_stream, image_size, pinhole, rigid
from ..json_files import Json, finite, read_json, reading
from ..paths import inside

IMAGES = "related_images"

Photo = tuple[Path, Json]  # an image and its `meta`


def photos_of(dataset: Path, cloud: Path) -> list[Photo]:
    folder = f"{cloud.stem}_{cloud.suffix.lstrip('.')}"
    found = []
    for path in sorted((dataset / IMAGES / folder).iterdir()) if (dataset / IMAGES / folder).is_dir() else ():
        if path.suffix == ".json" and not path.name.startswith(".") and not path.stem.endswith(".figures"):
            with reading(path):
                meta = dict(read_json(inside(dataset / IMAGES, f"{folder}/{path.name}")).get("meta") or {})
            found.append((inside(dataset / IMAGES, f"{folder}/{path.stem}"), meta))
    return found


def cameras_of(photos: list[list[Photo]]) -> list[CameraStream]:
    """From each frame's photos. CVAT writes zeros for the matrices, which it does not know."""
    shots: dict[str, dict[int, Shot]] = defaultdict(dict)
    for frame, own in enumerate(photos):
        for position, (image, meta) in enumerate(own):
            with reading(f"{image}.json"):
                sensor = meta.get("sensorsData") or {}
                lens, mount = (sensor.get(name) or () for name in ("intrinsicMatrix", "extrinsicMatrix"))
                if image.is_file() and any(lens) and any(mount):
                    placed = rigid(finite(mount, 12, 16).reshape(-1, 4))
                    name = str(meta.get("deviceId") or f"camera_{position}")
                    shots[name][frame] = (
                        pinhole(finite(lens, 9).reshape(3, 3), image_size(image), placed),
                        image,
                    )
    return [camera_stream(name, shots[name], len(photos)) for name in sorted(shots)]
