"""Cloud files as tools really write them, and as accidents leave them."""

import os
import struct

import fiftyone as fo
import lzf
import numpy as np
import pytest
from fiftyone.core.threed import Object3D
from hypothesis import given, settings
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from fiftyone_fixy import FixyError
from fiftyone_fixy.sensors import cloud_stamp, read_cloud, write_pcd

POINTS = np.array([[1.0, 2, 3], [4, 5, 6], [-7, 8, 0.5], [9, -1, 2]])
SINGLE = POINTS.astype("<f4")
XYZ = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\n"
FOUR = "WIDTH 4\nHEIGHT 1\nPOINTS 4\n"
PADDED = "FIELDS x _ y z _\nSIZE 4 1 4 4 1\nTYPE F U F F U\nCOUNT 1 4 1 1 8\n"
VERTICES = "element vertex 4\nproperty {0} x\nproperty {0} y\nproperty {0} z\n"
FACE = "element face 1\nproperty list uchar int vertex_indices\n"


def text(row="{} {} {}\n"):
    return "".join(row.format(*point) for point in POINTS)


def compressed(plain):
    packed = lzf.compress(plain, 2 * len(plain))
    return struct.pack("<II", len(packed), len(plain)) + packed


def pcd(header, body=None, data="binary"):
    return f"{header}DATA {data}\n".encode() + (SINGLE.tobytes() if body is None else body)


def ply(encoding, elements, body):
    return f"ply\nformat {encoding} 1.0\ncomment é\n{elements}end_header\n".encode() + body


SOUND = {
    "no-count.pcd": pcd(XYZ + FOUR),
    "count-0.pcd": pcd("FIELDS x y z _\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 0\n" + FOUR),
    "oldest.pcd": pcd("COLUMNS x y z\nPOINTS 4\n", text().encode(), "ascii"),
    "no-points-line.pcd": pcd(XYZ + "WIDTH 2\nHEIGHT 2\n"),
    "viewpoint.PCD": pcd(f"# DATA é\n\nVERSION .7\n{XYZ}VIEWPOINT 1 2 3 0 1 0 0\n{FOUR}"),
    "page-filled.pcd": pcd(XYZ + FOUR) + bytes(4000),
    "crlf.pcd": f"{XYZ}{FOUR}DATA binary\n".replace("\n", "\r\n").encode() + SINGLE.tobytes(),
    "untidy-text.pcd": pcd("\ufeff" + XYZ + FOUR, text(" {}\t{}  {} \r\n\r\n").encode(), "ascii"),
    "padded-text.pcd": pcd(PADDED + FOUR, text("{} 0 0 0 0 {} {}" + " 0" * 8 + "\n").encode(), "ascii"),
    "padded.pcd": pcd(PADDED + FOUR, b"".join(struct.pack("<f4xff8x", *point) for point in POINTS)),
    "padded-compressed.pcd": pcd(PADDED + FOUR, compressed(SINGLE.T.tobytes()), "binary_compressed"),
    "mixed-types.pcd": pcd(
        "FIELDS t z n y x\nSIZE 8 8 4 2 4\nTYPE U F F I F\nCOUNT 1 1 3 1 1\n" + FOUR,
        b"".join(struct.pack("<8xd12xhf", z, int(y), x) for x, y, z in POINTS),
    ),
    "organised.pcd": pcd(
        XYZ + "WIDTH 3\nHEIGHT 2\nPOINTS 6\n", f"nan nan nan\n{text()}1 inf 2\n".encode(), "ascii"
    ),
    "windows-nan.pcd": pcd(XYZ + "POINTS 5\n", f"-1.#IND00 -nan(ind) 1.#QNAN\n{text()}".encode(), "ascii"),
    "text.ply": ply("ascii", VERTICES.format("float") + FACE, (text() + "3 0 1 2\n").encode()),
    "big.ply": ply("binary_big_endian", VERTICES.format("double"), POINTS.astype(">f8").tobytes()),
    "camera-first.ply": ply(
        "binary_little_endian",
        "element camera 1\nproperty short a\n" + VERTICES.format("float32") + "property uchar red\n",
        b"ab" + b"".join(struct.pack("<fffx", *point) for point in POINTS),
    ),
    "kitti.bin": np.pad(SINGLE, [(0, 0), (0, 1)]).tobytes(),
    "nuscenes.pcd.bin": np.pad(SINGLE, [(0, 0), (0, 2)]).tobytes(),
}

DAMAGED = {
    "cut.pcd": (pcd(XYZ + FOUR)[:-1], "ends after 3 of 4 points"),
    "cut-text.pcd": (pcd(XYZ + "POINTS 9999999999999\n", text().encode(), "ascii"), "ends after 4 of 9"),
    "cut-compressed.pcd": (SOUND["padded-compressed.pcd"][:-3], "compressed bytes"),
    "flat.pcd": (pcd("FIELDS x y\n" + FOUR), "no z"),
    "sizes.pcd": (pcd("FIELDS x y z\nSIZE 4 4\n" + FOUR), "differ in length"),
    "zip.pcd": (pcd(XYZ + FOUR, data="zip"), "'zip'"),
    "pointer.pcd": (b"version https://git-lfs.github.com/spec/v1\n", "no PCD header"),
    "cut.ply": (SOUND["big.ply"][:-8], "ends after 3 of 4 points"),
    "cut.bin": (SOUND["kitti.bin"][:-4], "not whole points of 4 floats"),
    "cut.fo3d": (b"{", "Expecting"),
}


@pytest.mark.parametrize("name", SOUND)
def test_every_form_gives_the_same_points(name, tmp_path):
    (tmp_path / name).write_bytes(SOUND[name])
    np.testing.assert_array_equal(read_cloud(tmp_path / name).points, POINTS)


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named(name, tmp_path):
    content, cause = DAMAGED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FixyError, match=f"{name}: .*{cause}"):
        read_cloud(tmp_path / name)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(SOUND)), st.integers(0, 200), st.binary(max_size=3), st.integers(0, 9))
def test_any_damage_gives_finite_points_or_a_named_error(tmp_path_factory, name, place, junk, lost):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(SOUND[name][:place] + junk + SOUND[name][place + lost :])
    try:
        cloud = read_cloud(path)
    except FixyError as error:
        assert name in str(error)
    else:
        assert cloud is None or np.isfinite(cloud.points).all()


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
@pytest.mark.parametrize("count", [1, 400])
def test_doubles_from_another_writer_keep_their_precision(encoding, count, tmp_path):
    points = np.resize(POINTS + 4_500_000.125, (count, 3))
    PointCloud.from_points(points, ("x", "y", "z"), (np.float64,) * 3).save(tmp_path / "a.pcd", encoding)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.pcd").points, points)


def test_what_is_written_is_read_back_here_and_elsewhere(tmp_path):
    points = np.column_stack([POINTS, [0.5, 0, 1, 7]])
    write_pcd(tmp_path / "a.pcd", points)
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.pcd").with_intensity(), points)
    np.testing.assert_array_equal(PointCloud.from_path(tmp_path / "a.pcd").numpy(), points)


@pytest.mark.parametrize("data", ["ascii", "binary", "binary_compressed"])
def test_a_cloud_without_points_is_none(data, tmp_path):
    (tmp_path / "a.pcd").write_bytes(pcd(XYZ + "WIDTH 0\nHEIGHT 1\nPOINTS 0\n", b"", data))
    assert read_cloud(tmp_path / "a.pcd") is read_cloud(tmp_path / "absent.pcd") is None


def test_clouds_in_a_scene_follow_their_nodes_and_meshes_are_left_out(tmp_path):
    write_pcd(tmp_path / "a.pcd", POINTS)
    (tmp_path / "a.ply").write_bytes(SOUND["text.ply"])
    cloud = fo.PointCloud("near", "a.pcd", position=(1, 0, 0), scale=(1, 2, 3))
    cloud.rotation = (0.3, 0, 1)
    rig = Object3D("rig", position=(0, 0, 5))
    rig.rotation = (0, 0, -0.4)
    rig.add(cloud)
    scene = fo.Scene()
    scene.add(rig, fo.PointCloud("gone", "b.pcd"), fo.PlyMesh("vehicle", "a.ply"))
    scene.add(fo.PlyMesh("absolute", str(tmp_path / "a.ply"), is_point_cloud=True, center_geometry=False))
    scene.write(str(tmp_path / "a.fo3d"))

    placed = np.c_[POINTS, np.ones(4)] @ (rig.local_transform_matrix @ cloud.local_transform_matrix).T
    np.testing.assert_allclose(read_cloud(tmp_path / "a.fo3d").points, np.vstack([placed[:, :3], POINTS]))


def test_a_stamp_tells_a_replaced_cloud_and_an_absent_one(tmp_path):
    scene, path = fo.Scene(), str(tmp_path / "a.fo3d")
    scene.write(path)
    assert cloud_stamp(path) == cloud_stamp(str(tmp_path / "a.pcd")) == 0
    scene.add(fo.PointCloud("lidar", "a.pcd"))
    scene.write(path)
    assert cloud_stamp(path) == 0
    write_pcd(tmp_path / "a.pcd", POINTS)
    first = cloud_stamp(path)
    assert first == cloud_stamp(path) != 0
    write_pcd(tmp_path / "a.pcd", POINTS + 1)
    os.utime(tmp_path / "a.pcd", (1, 1))
    assert cloud_stamp(path) not in (first, 0)


def test_numpy_arrays_are_read_by_row_column_or_name(tmp_path):
    points, path = np.random.default_rng(0).normal(size=(50, 5)).astype("f4"), tmp_path / "sweep.npy"
    for array in (points, points.T, np.rec.fromarrays(points.T[::-1], names="ring,intensity,z,y,x")):
        np.save(path, array)
        np.testing.assert_array_equal(read_cloud(path).with_intensity(), points[:, :4])
    for array in (points.ravel(), points[:, :2], np.array([{"points": points}])):
        np.save(path, array)
        with pytest.raises(FixyError, match=r"sweep\.npy"):
            read_cloud(path)
