"""KITTI label files, line by line, so that a label that was not edited keeps its line."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...dataset.labels_out import Cuboid, LabelledScene
from ...errors import FixyError
from ...geometry import SE3, NDArrayFloat, PinholeCamera, wrap_angle
from ..cameras import pinhole
from ..edits import SceneEdits, changed_attributes
from ..output import Output
from ..recording import MAX_FRAMES
from .cameras import LEFT
from .files import EARTH_RADIUS_M, OXTS_VALUES, read_calibration, split_lines

# Positions in a line of the tracking benchmark. The object benchmark's lines lack the first two.
_TRACK, _LABEL, _ALPHA, _CORNERS, _BOX, _SCORE = 1, 2, 5, slice(6, 10), slice(10, 17), 17
_ATTRIBUTES = {"truncated": 3, "occluded": 4}
_UNKNOWN = "-1"

# For a dataset without a camera: KITTI's own, at the lidar and looking along its x.
_USUAL_CAMERA = PinholeCamera(
    np.array([[721.5, 0, 609.6], [0, 721.5, 172.9], [0, 0, 1]]),
    (1242, 375),
    SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]]),
)
_LEVEL = np.cos(np.radians(3))  # boxes turn only about the camera's y, which must be this near to down


def write_kitti(scenes: Iterable[SceneEdits], output: Output) -> None:
    for edits in scenes:
        if edits.source is None:
            name, camera = output.name_for(edits.scene.name), _front_camera(edits)
            _write_rig(edits.scene, name, camera, output)
            _write_labels(edits, None, output.path(f"label_02/{name}.txt"), camera.camera_from_frame, camera)
            continue
        files, notes = dict(edits.source.files), edits.source.notes
        labels = f"{'label_02' if notes['tracking'] else 'label_2'}/{notes['name']}.txt"
        original, rig = files.pop(labels, None), read_calibration(files[f"calib/{notes['name']}.txt"])
        camera = pinhole(rig.projections[LEFT], tuple(notes["size_px"]), rig.rectified_from_lidar)
        if original or edits.added:
            _write_labels(edits, original, output.path(labels), rig.rectified_from_lidar, camera)
        for name, path in files.items():
            shutil.copyfile(path, output.path(name))


def _write_labels(
    edits: SceneEdits, original: Path | None, path: Path, rectified_from_lidar: SE3, camera: PinholeCamera
) -> None:
    tracking = edits.source is None or edits.source.notes["tracking"]
    lines, rows = [], {}
    if original:
        with original.open(encoding="utf-8", newline="") as file:
            lines = file.readlines()
        rows = {str(n): cells if tracking else ["0", _UNKNOWN, *cells] for n, cells in split_lines(original)}
    scored = any(len(rows[line]) > _SCORE for _, line in edits.before)
    confident = edits.added and all(box.confidence is not None for _, box in edits.added)
    if confident and not scored and not edits.after:
        scored, lines = True, []  # results, which have no DontCare lines
    end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    tracks = _track_ids(edits)

    def line_of(cells: list[str], old: Cuboid | None, new: Cuboid) -> str:
        cells[_TRACK] = cells[_TRACK] if old and old.track == new.track else tracks[new]
        _describe(cells, old, new, rectified_from_lidar)
        return " ".join(cells[0 if tracking else _LABEL :]) + end

    for place, old in edits.before.items():
        if place not in edits.after:
            lines[int(place[1]) - 1] = ""
        elif edits.is_changed(place):
            lines[int(place[1]) - 1] = line_of(rows[place[1]], old, edits.after[place])
    # Each addition goes before the first line of a later frame.
    frames = [float(rows[str(n)][0]) if _is_box(rows.get(str(n))) else -1 for n in range(1, len(lines) + 1)]
    reached, inserted = np.maximum.accumulate([-1, *frames])[1:], defaultdict(list)
    for frame, box in edits.added:
        cells = [str(frame.number), *[_UNKNOWN] * (_SCORE - 1), *["1"] * scored]
        cells[_CORNERS] = _texts(np.nan_to_num(camera.project_boxes(box.upright[None])[0], nan=-1))
        inserted[int(np.searchsorted(reached, frame.number, "right"))].append(line_of(cells, None, box))
    if inserted[len(lines)] and lines and lines[-1] and not lines[-1].endswith(("\n", "\r")):
        lines[-1] += end
    text = "".join("".join(inserted[n]) + line for n, line in enumerate([*lines, ""]))
    path.write_text(text, "utf-8", newline="")


def _is_box(cells: list[str] | None) -> bool:
    return cells is not None and len(cells) >= _SCORE and re.fullmatch(r"\d+(\.0*)?", cells[0]) is not None


def _track_ids(edits: SceneEdits) -> dict[Cuboid, str]:
    """A whole number stays as it is, and other ids are numbered after the highest."""
    tracks = dict.fromkeys(box.track for _, box in edits.boxes)
    whole = {track for track in tracks if isinstance(track, int) and track >= 0}
    unused = count(max(whole, default=-1) + 1)
    ids = {track: str(track if track in whole else next(unused)) for track in tracks if track is not None}
    return {box: ids.get(box.track, _UNKNOWN) for _, box in edits.boxes}


def _describe(cells: list[str], old: Cuboid | None, new: Cuboid, rectified_from_lidar: SE3) -> None:
    """Writes what differs from the old box."""
    cells[_LABEL] = re.sub(r'[\s,;"]+', "_", new.label)
    columns = _ATTRIBUTES | ({"confidence": _SCORE} if len(cells) > _SCORE else {})
    for name, value in changed_attributes(old, new).items():
        if name in columns:
            cells[columns[name]] = f"{value:.10g}" if isinstance(value, int | float) else _UNKNOWN
    now = _in_camera_axes(new, rectified_from_lidar)
    differs = ~np.isclose(now, _in_camera_axes(old, rectified_from_lidar), 0, 1e-9) if old else [True] * 7
    cells[_BOX] = np.where(differs, _texts(now), cells[_BOX]).tolist()
    if any(differs[column] for column in (3, 5, 6)):
        (cells[_ALPHA],) = _texts(wrap_angle(now[6:] - np.arctan2(now[3], now[5])))


def _in_camera_axes(box: Cuboid, rectified_from_lidar: SE3) -> NDArrayFloat:
    """(7,) height, width, length, the middle of its floor, and its turn about y."""
    *centre, length, width, height, yaw = box.upright
    x, y, z = rectified_from_lidar.transform_points(np.array(centre))
    level = np.linalg.inv(rectified_from_lidar.matrix)[:2, [0, 2]]
    right, ahead = np.linalg.solve(level, [np.cos(yaw), np.sin(yaw)])
    return np.array([height, width, length, x, y + height / 2, z, np.arctan2(-ahead, right)])


def _texts(numbers: Iterable[float]) -> list[str]:
    return [f"{number:.6f}" for number in numbers]


def _front_camera(edits: SceneEdits) -> PinholeCamera:
    """The level camera that sees the most boxes."""
    level = [c for c in edits.scene.cameras if -c.camera_from_frame.rotation[1, 2] > _LEVEL and not c.fisheye]
    if not level or not edits.added:
        return _USUAL_CAMERA
    shapes = np.array([box.upright for _, box in edits.added])
    return max(level, key=lambda camera: np.isfinite(camera.project_boxes(shapes)).sum())


def _write_rig(scene: LabelledScene, name: str, camera: PinholeCamera, output: Output) -> None:
    numbers = [frame.number for frame in scene.frames]
    if numbers[-1] >= MAX_FRAMES:
        raise FixyError(f"Scene {scene.name!r} has frame {numbers[-1]}, and KITTI's end at {MAX_FRAMES - 1}")
    projection = np.column_stack([camera.intrinsics, np.zeros(3)])
    matrices = {f"P{number}:": projection for number in range(4)} | {"R_rect": np.eye(3)}
    matrices |= {"Tr_velo_cam": camera.camera_from_frame.matrix[:3], "Tr_imu_velo": np.eye(4)[:3]}
    lines = [" ".join([key, *(f"{n:.12e}" for n in matrix.ravel())]) for key, matrix in matrices.items()]
    output.path(f"calib/{name}.txt").write_text("\n".join(lines) + "\n")

    if poses := [frame.world_from_frame.matrix for frame in scene.frames if frame.world_from_frame]:
        # Line n is frame n, and the drive is laid where the equator meets the prime meridian.
        trip = SE3(np.array(poses)[np.searchsorted(numbers, range(numbers[-1] + 1))])
        east, north, up = (trip.translation - trip.translation[0]).T
        readings = np.zeros((len(east), OXTS_VALUES))
        readings[:, :2] = np.degrees([np.arcsin(np.tanh(north / EARTH_RADIUS_M)), east / EARTH_RADIUS_M]).T
        readings[:, 2], readings[:, 3:6] = up, Rotation.from_matrix(trip.rotation).as_euler("xyz")
        np.savetxt(output.path(f"oxts/{name}.txt"), readings, "%.14g")
