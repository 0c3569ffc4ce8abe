"""KITTI label files, line by line, so that a label that was not edited keeps its line."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...dataset.cuboids import upright_boxes
from ...dataset.labels_out import LabelledScene
from ...errors import FixyError
from ...geometry import SE3, PinholeCamera
from ..edits import SceneEdits
from ..output import Output, write_sweep
from ..recording import MAX_FRAMES
from .cameras import LEFT, calibrated
from .files import CLOCK_SLACK, EARTH_RADIUS_M, FPS, OXTS_VALUES, read_calibration, split_lines
from .lines import LABEL, SCORE, TRUNCATED, UNKNOWN, Line, Rig, describe

# For a dataset without a camera: KITTI's own, at the lidar and looking along its x.
_USUAL_CAMERA = PinholeCamera(
    np.array([[721.5, 0, 609.6], [0, 721.5, 172.9], [0, 0, 1]]),
    (1242, 375),
    SE3.from_rotation([[0, -1, 0], [0, 0, -1], [1, 0, 0]]),
)
_LEVEL = np.cos(np.radians(3))  # boxes turn only about the camera's y, which must be this near to down
_FLOATS_PER_POINT = 4


def write_kitti(scenes: Iterable[SceneEdits], output: Output) -> None:
    for edits in scenes:
        if edits.source is None:
            _write_sequence(edits, output)
            continue
        files, notes = dict(edits.source.files), edits.source.notes
        labels = f"{'label_02' if notes['tracking'] else 'label_2'}/{notes['name']}.txt"
        if edits.added or len(edits.after) < len(edits.before) or any(map(edits.is_changed, edits.after)):
            calibration = read_calibration(files[f"calib/{notes['name']}.txt"])
            seen = LEFT in calibration.projections
            camera = calibrated(calibration, LEFT, tuple(notes["size_px"])) if seen else None
            text = _edited(edits, files.pop(labels, None), calibration.rectified_from_lidar, camera)
            output.path(labels).write_text(text, "utf-8", newline="")
        for name, path in files.items():
            shutil.copyfile(path, output.path(name))


def _edited(
    edits: SceneEdits, original: Path | None, rectified_from_lidar: SE3, camera: PinholeCamera | None
) -> str:
    tracking = edits.source is None or edits.source.notes["tracking"]
    lines, rows = [], {}
    if original:
        with original.open(encoding="utf-8", newline="") as file:
            lines = file.readlines()
        rows = {str(n): cells if tracking else ["0", UNKNOWN, *cells] for n, cells in split_lines(original)}
    scored = any(len(rows[line]) > SCORE for _, line in edits.before)
    confident = edits.added and all(box.confidence is not None for _, box in edits.added)
    if confident and not scored and not edits.after:
        scored, lines = True, []  # results, which have no DontCare lines
    end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    in_levels = tracking and not any(float(rows[line][TRUNCATED]) % 1 for _, line in edits.before)

    changed = {
        place[1]: Line(place[0], rows[place[1]], edits.before[place], edits.after[place])
        for place in filter(edits.is_changed, edits.after)
    }
    blank = [*[UNKNOWN] * (SCORE - 1), *["1"] * scored]
    added = [Line(frame.number, [str(frame.number), *blank], None, box) for frame, box in edits.added]
    describe([*changed.values(), *added], edits, Rig(rectified_from_lidar, camera, in_levels))

    def text_of(cells: list[str]) -> str:
        return " ".join(cells[0 if tracking else LABEL :]) + end

    for _, number in edits.before.keys() - edits.after.keys() if lines else ():
        lines[int(number) - 1] = ""
    for number, line in changed.items():
        lines[int(number) - 1] = text_of(line.cells)
    new = [(line.frame, line.cells) for line in added]
    if edits.source is None and camera:
        new += [(n, [str(n), *_dont_care(camera), *["1"] * scored]) for n in _unlabelled(edits.scene)]
    # Each addition goes before the first line of a later frame.
    frames = [float(rows[str(n)][0]) if _is_box(rows.get(str(n))) else -1 for n in range(1, len(lines) + 1)]
    new.sort(key=lambda pair: pair[0])
    places = np.searchsorted(np.maximum.accumulate([-1, *frames])[1:], [n for n, _ in new], "right")
    inserted = defaultdict(list)
    for place, (_, cells) in zip(places.tolist(), new, strict=True):
        inserted[place].append(text_of(cells))
    if inserted[len(lines)] and lines and lines[-1] and not lines[-1].endswith(("\n", "\r")):
        lines[-1] += end
    return "".join("".join(inserted.get(n, ())) + line for n, line in enumerate([*lines, ""]))


def _is_box(cells: list[str] | None) -> bool:
    return cells is not None and len(cells) >= SCORE and re.fullmatch(r"\d+(\.0*)?", cells[0]) is not None


def _unlabelled(scene: LabelledScene) -> list[int]:
    """Every frame from 0 on is part of a sequence, and one without a line would be empty."""
    last = max(frame.number for frame in (*scene.frames, *scene.unlabelled))
    return sorted(set(range(last + 1)) - {frame.number for frame in scene.frames})


def _dont_care(camera: PinholeCamera) -> list[str]:
    """The whole image as a region that nobody labelled."""
    width, height = camera.size_px
    return f"-1 DontCare -1 -1 -10 0 0 {width} {height} -1000 -1000 -1000 -10 -1 -1 -1".split()


def _write_sequence(edits: SceneEdits, output: Output) -> None:
    scene, camera = edits.scene, _front_camera(edits)
    name, frames = (
        output.name_for(scene.name),
        sorted([*scene.frames, *scene.unlabelled], key=lambda f: f.number),
    )
    if not 0 <= frames[0].number <= frames[-1].number < MAX_FRAMES:
        raise FixyError(
            f"Scene {scene.name!r} has frame {frames[-1].number}, and KITTI's run from 0 to {MAX_FRAMES - 1}"
        )
    text = _edited(edits, None, camera.camera_from_frame, camera)
    output.path(f"label_02/{name}.txt").write_text(text, "utf-8", newline="")

    projection = np.column_stack([camera.intrinsics, np.zeros(3)])
    matrices = {f"P{number}:": projection for number in range(4)} | {"R_rect": np.eye(3)}
    matrices |= {"Tr_velo_cam": camera.camera_from_frame.matrix[:3], "Tr_imu_velo": np.eye(4)[:3]}
    lines = [" ".join([key, *(f"{n:.12e}" for n in matrix.ravel())]) for key, matrix in matrices.items()]
    output.path(f"calib/{name}.txt").write_text("\n".join(lines) + "\n")
    if poses := [frame.world_from_frame.matrix for frame in frames if frame.world_from_frame]:
        numbers, times_s = [frame.number for frame in frames], [frame.time_s for frame in frames]
        _write_oxts(output.path(f"oxts/{name}.txt"), SE3(np.array(poses)), numbers, times_s)
    if len(frames) > 1 and not poses:
        fps = (frames[-1].number - frames[0].number) / (frames[-1].time_s - frames[0].time_s)
        if abs(fps / FPS - 1) > CLOCK_SLACK:
            output.notes.append(f"KITTI's files hold no times. These have {fps:.2g} frames a second.")
    for frame in frames:
        write_sweep(frame, output, f"velodyne/{name}/{frame.number:06}.bin", _FLOATS_PER_POINT)


def _front_camera(edits: SceneEdits) -> PinholeCamera:
    """The level camera that sees the most boxes."""
    level = [c for c in edits.scene.cameras if -c.camera_from_frame.rotation[1, 2] > _LEVEL and not c.fisheye]
    if not level or not edits.added:
        return _USUAL_CAMERA
    shapes = upright_boxes([box for _, box in edits.added])
    return max(level, key=lambda camera: np.isfinite(camera.project_boxes(shapes)).sum())


def _write_oxts(path: Path, poses: SE3, numbers: list[int], times_s: list[float]) -> None:
    """Line n is frame n, and the drive is laid where the equator meets the prime meridian."""
    every = np.arange(numbers[-1] + 1)
    east, north, up = (np.interp(every, numbers, axis - axis[0]) for axis in poses.translation.T)
    readings = np.zeros((len(every), OXTS_VALUES))
    readings[:, :2] = np.degrees([np.arcsin(np.tanh(north / EARTH_RADIUS_M)), east / EARTH_RADIUS_M]).T
    angles = Rotation.from_matrix(poses.rotation).as_euler("xyz")
    readings[:, 2], readings[:, 3:6] = up, angles[np.searchsorted(numbers, every)]
    # The speeds are all that tells a reader the frame rate.
    step_s = np.diff(np.interp(every, numbers, times_s))[:, None]
    np.divide(np.diff([north, east]).T, step_s, out=readings[1:, 6:8], where=step_s > 0)
    np.savetxt(path, readings, "%.14g")
