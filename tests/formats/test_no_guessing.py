"""An import tells times and calibrations from the data, or refuses."""

import numpy as np
import pytest
from deliveries import CALIBRATION, edit_json, kitti_sequence, nuscenes_tables, save_image

from fiftyone_fixy import FixyError
from fiftyone_fixy.formats import FORMATS
from fiftyone_fixy.formats.clock import frame_times, parse_stamp

EPOCH_S = 1_700_000_000


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize(("start_s", "step_s"), [(EPOCH_S, 0.01), (EPOCH_S, 0.5), (EPOCH_S, 60), (3, 0.1)])
def test_the_unit_of_time_is_told_at_any_rate(ticks, start_s, step_s):
    wanted = start_s + step_s * np.arange(6)
    stamps = [parse_stamp(str(stamp)) for stamp in (wanted * ticks).tolist()]
    assert frame_times(stamps, range(6), None, "a") == pytest.approx(wanted, abs=1e-5, rel=0)


@pytest.mark.parametrize(
    "stamps",
    [
        [None] * 6,
        list("012345"),
        [0.1, 0.2, None, 0.4, 0.5, 0.6],
        [0.1, 0.2, 0.2, 0.1, 0.5, 0.6],
        ["nan"] * 6,
    ],
)
def test_a_rate_that_the_files_do_not_give_is_asked_for(stamps):
    stamps = list(map(parse_stamp, stamps))
    with pytest.raises(FixyError, match="fps"):
        frame_times(stamps, range(6), None, "a")
    assert frame_times(stamps, range(6), 2, "a")[-1] == 2.5


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1, 1e3])
def test_nuscenes_times_in_another_unit(scale, tmp_path):
    path = nuscenes_tables(tmp_path) / "train_data/sample.json"
    edit_json(path, lambda records: [r.update(timestamp=r["timestamp"] * scale) for r in records])
    first, second = FORMATS["nuscenes"].read(tmp_path)
    times = [*first.frames["timestamp"], *second.frames["timestamp"]]
    assert times == pytest.approx([1532402927.5, 1532402928, 1532403000], abs=1e-3, rel=0)


def test_a_nuscenes_cameras_distortion_is_kept(tmp_path):
    tables = nuscenes_tables(tmp_path) / "train_data"
    lens = {"camera_intrinsic": [[50, 0, 32], [0, 50, 24], [0, 0, 1]], "camera_distortion": [0.2, 0, 0, 0, 0]}
    edit_json(tables / "sensor.json", lambda records: records[1].update(modality="camera"))
    edit_json(tables / "calibrated_sensor.json", lambda records: records[1].update(lens))
    edit_json(tables / "sample_data.json", lambda records: records[3].update(filename="front.png"))
    save_image(tmp_path / "front.png")
    assert next(iter(FORMATS["nuscenes"].read(tmp_path))).cameras[0].calibration[0].distortion[0] == 0.2

    transposed = np.transpose(lens["camera_intrinsic"]).tolist()
    edit_json(
        tables / "calibrated_sensor.json", lambda records: records[1].update(camera_intrinsic=transposed)
    )
    with pytest.raises(FixyError, match="row by row"):
        list(FORMATS["nuscenes"].read(tmp_path))


@pytest.mark.parametrize(
    ("speed_mps", "fps", "step_s"), [(10.7, None, 0.1), (2.23, None, 0.5), (2.23, 5, 0.2)]
)
def test_kittis_frame_rate_follows_from_its_speeds(speed_mps, fps, step_s, tmp_path):
    oxts = kitti_sequence(tmp_path) / "training/oxts/0003.txt"
    oxts.write_text(oxts.read_text().replace("1.5707963 0", f"1.5707963 {speed_mps}"))
    (drive,) = FORMATS["kitti"].read(tmp_path, fps=fps)
    assert drive.frames["timestamp"][1] == step_s


@pytest.mark.parametrize(
    "to_camera", ["1 0 0 0 0 1 0 0 0 0 1 0", "0 0 1 0 -1 0 0 0 0 -1 0 0", "0 -2 0 0 0 0 -1 0 0.5 0 0 0"]
)
def test_a_kitti_transform_that_is_a_placeholder_inverted_or_sheared_is_refused(to_camera, tmp_path):
    path = kitti_sequence(tmp_path) / "training/calib/0003.txt"
    path.write_text(CALIBRATION.replace("0 -1 0 0 0 0 -1 0 1 0 0 -0.3", to_camera))
    with pytest.raises(FixyError, match=r"calib.0003.txt"):
        list(FORMATS["kitti"].read(tmp_path))


@pytest.mark.parametrize("lens", ["0 " * 12, "1 0 0 0 0 1 0 0 0 0 1 0"])
def test_kitti_needs_no_camera_until_there_are_images(lens, tmp_path):
    path = kitti_sequence(tmp_path) / "training/calib/0003.txt"
    path.write_text(CALIBRATION.replace("700 0 600 42 0 700 180 0 0 0 1 0", lens))
    (drive,) = FORMATS["kitti"].read(tmp_path)
    assert drive.scene.boxes.shape[0, :3] == pytest.approx([20.3, -2, -0.95])
    save_image(tmp_path / "training/image_02/0003/000000.png")
    with pytest.raises(FixyError, match="camera=False"):
        list(FORMATS["kitti"].read(tmp_path))
