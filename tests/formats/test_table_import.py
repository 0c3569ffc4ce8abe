import io

import fiftyone as fo
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiftyone_fixy import FixyError, compute_fixy
from fiftyone_fixy.dataset.ingest import ingest_scenes
from fiftyone_fixy.demo import simulate_drive
from fiftyone_fixy.evaluation import plant_errors
from fiftyone_fixy.formats import import_table
from fiftyone_fixy.formats.table.reading import BoxTables

CLEAN = """scene,frame,timestamp,track_id,label,x,y,z,length,width,height,yaw
007,10,100.5,1,car,1234.5,-3.25,0.8,4.4,1.85,1.5,0.5
007,10,100.5,2,Fußgänger,8.125,2.5,0.9,0.7,0.65,1.72,-1.5
007,11,100.6,1,car,1235.5,-3.25,0.8,4.4,1.85,1.5,0.5
south,0,3,7,traffic cone,-12,0.5,0.3,0.3,0.3,0.6,3
"""
SHAPE = {"label": "car", "x": 1.0, "y": 2.0, "z": 0.0, "length": 4.0, "width": 2.0, "height": 1.5, "yaw": 0.0}


def content(table, **options):
    return [
        (
            drive.scene.name,
            drive.scene.frames.time_s.round(6).tolist(),
            [drive.scene.classes[code] for code in drive.scene.boxes.class_code],
            drive.scene.boxes.identity.tolist(),
            drive.scene.boxes.shape.round(6).tolist(),
        )
        for drive in BoxTables(table, **options)
    ]


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    def write(text, encoding="utf-8"):
        path = tmp_path_factory.mktemp("table") / "boxes.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return write


def boxes(**columns):
    return pd.DataFrame(SHAPE | columns)


def test_a_table_becomes_a_dataset(save, dataset_name, tmp_path):
    results = boxes(scene="007", frame=[11, 12], time=[100.6, 100.7], score=0.75, id=[5, 6], clean="$x")
    dataset = import_table(save(CLEAN), dataset_name, results=results, media_dir=tmp_path)
    assert dataset.values("scene") == ["007", "007", "007", "south"]
    assert dataset.values(["frame", "timestamp"]) == ([10, 11, 12, 0], [100.5, 100.6, 100.7, 3])
    assert dataset.values("ground_truth.detections.index") == [[1, 2], [1], None, [7]]
    assert dataset.values("predictions.detections.table_id") == [None, [5], [6], None]
    walker = dataset.first().ground_truth.detections[1]
    assert (walker.label, walker.location, walker.dimensions) == (
        "Fußgänger",
        [8.125, 2.5, 0.9],
        [0.7, 0.65, 1.72],
    )
    assert walker.rotation == [0, 0, -1.5]
    assert dataset.count_values("predictions.detections.table_clean")["$x"] == 2
    for sample in dataset:
        sample.save()


@settings(max_examples=25)
@given(
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", ",,"]),
    quoted=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    above=st.sampled_from(["", "\ufeff", "Labels, batch 3; x and y in m\n\n", "sep=;\n"]),
    spell=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    order=st.permutations(range(12)),
)
def test_files_as_people_save_them_read_the_same(save, marks, quoted, line_end, above, spell, order):
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    cell = '"{}"' if quoted or marks == ",," else "{}"
    lines = [
        marks[0].join(cell.format(row[at].replace(".", marks[1])) for at in order)
        for row in [list(map(spell, header)), *rows, [""] * 12]
    ]
    assert content(save(above + line_end.join(lines))) == content(save(CLEAN))


def test_other_spellings_units_and_encodings_read_the_same(save):
    clean = content(save(CLEAN))
    german = CLEAN.replace(",", ";").replace(".", ",").replace("1234,5", "1.234,5")
    assert content(save(german, "cp1252"), encoding="cp1252") == clean
    with pytest.raises(FixyError, match=r"boxes.csv cannot be read as text.*encoding"):
        content(save(german, "cp1252"))

    table = pd.read_csv(io.StringIO(CLEAN), dtype={"scene": str, "track_id": float})
    assert content(table) == content(table.set_index(["scene", "frame"])) == clean
    dates = pd.to_datetime(table.timestamp, unit="s").dt.round("ms")
    assert content(table.assign(timestamp=dates)) == clean
    assert content(save(table.assign(timestamp=dates).to_csv())) == clean
    turn = {"qx": 0, "qy": 0, "qz": np.sin(table.yaw / 2), "qw": np.cos(table.yaw / 2)}
    assert content(table.drop(columns="yaw").assign(**turn)) == clean
    table = table.assign(yaw=np.degrees(table.yaw), timestamp=table.timestamp * 1e3, x=table.x * 100)
    names = {"yaw": "Angle", "timestamp": "Time (ms)", "x": "centerX [cm]", "label": "Kind"}
    assert content(table.rename(columns=names), columns={"yaw_deg": "angle", "label": "Kind"}) == clean


def test_a_source_column_parts_labels_from_detectors():
    table = boxes(
        frame=0, source=["Vendor A", "net", "Net 2"], score=[None, 0.5, 0.6], track=["a-1", "", "-1"]
    )
    (drive,) = BoxTables(table, fps=10)
    assert [source.field for source in drive.scene.sources] == [
        "ground_truth",
        "predictions",
        "predictions_net_2",
    ]
    assert drive.scene.boxes.identity.tolist() == [0, -1, -1]
    assert drive.scene.boxes.attributes["original_id"].tolist() == ["a-1", None, None]


def test_a_source_without_confidences_is_told_by_its_name_or_refused():
    (drive,) = BoxTables(boxes(frame=0, source=["manual", "interpolated", "my model"]), fps=10)
    assert drive.scene.human.tolist() == [True, True, False]
    with pytest.raises(FixyError, match="'copied' may be labels or predictions"):
        BoxTables(boxes(frame=0, source=["manual", "copied"]), fps=10)


@pytest.mark.parametrize(
    ("labelled", "covered"),
    [([0, 1, 2, 5], [0, 1, 2, 3, 4, 5]), ([0, 3, 6], [0, 3, 6])],
    ids=["dense", "key frames"],
)
def test_frames_without_labels_are_empty_unless_labels_keep_to_key_frames(labelled, covered):
    (drive,) = BoxTables(boxes(frame=labelled), results=boxes(frame=range(7)), fps=2)
    assert np.flatnonzero(drive.scene.frames.known[:, 0]).tolist() == covered
    assert drive.scene.frames.time_s[-1] == 3


def test_timestamps_that_one_table_rounds_still_join():
    times = np.array([100.0, 100.100412, 100.199731, 100.300208])
    (drive,) = BoxTables(boxes(time=times.round(3)), results=boxes(time=times, score=0.5))
    assert drive.scene.frames.time_s == pytest.approx(times, abs=1e-3)
    assert drive.scene.frames.known.all()


def test_poses_clouds_and_empty_frames(save, dataset_name):
    path = save(
        "time,label,x,y,z,l,w,h,yaw,ego_x,ego_y,ego_yaw_deg,lidar,ignore\n"
        "0.0,car,10,0,0,4,2,1.5,0,500000,4500000,90,a.pcd,TRUE\n"
        "0.5,,,,,,,,,500000,4500005,90,absent.pcd,\n"
    )
    path.with_name("a.pcd").touch()
    first, second = import_table(path, dataset_name)
    assert first.pose.transform_matrix @ [10, 0, 0, 1] == pytest.approx([500000, 4500010, 0, 1], abs=1e-6)
    assert first.ground_truth.detections[0].ignore is True and second.ground_truth.detections == []
    assert fo.Scene.from_fo3d(first.filepath).get_asset_paths() == [str(path.with_name("a.pcd"))]
    assert fo.Scene.from_fo3d(second.filepath).get_asset_paths() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-12], r"boxes.csv, line 5: expected 12 values but found 9"),
        (CLEAN.replace("1235.5", "1235,5"), r"line 4: expected 12 values but found 13"),
        ("Title\n\n" + CLEAN.replace("8.125", "8.1m"), r"line 5: x '8.1m' is not a number"),
        (CLEAN.replace("8.125", ""), r"line 3: x is empty"),
        (CLEAN.replace("8.125", '"8,125"'), r"line 3: x '8,125' is ambiguous"),
        (CLEAN.replace("traffic", '"traffic'), r"line 5: unexpected end of data"),
        (CLEAN.replace("-1.5\n", "-86\n"), r"line 3: yaw .* too large for radians"),
        (CLEAN.replace("100.6", "1.53240E+15"), r"line 4: .* lost its digits"),
        (CLEAN.replace("007,11", "007,10"), r"line 4: timestamp '100.6' differs from an earlier row"),
        (CLEAN.replace("yaw", "theta"), r"no column for yaw. It has: .*theta"),
        (
            CLEAN.replace("label", "class").replace("track_id", "type"),
            r"'type', 'class' may each be the label",
        ),
        (CLEAN.replace("timestamp", "other"), r"Give the frame rate with fps"),
        (CLEAN.replace("007,11", "South,11"), r"'South' and 'south' may be one"),
        (CLEAN.replace("007,11", "south.,11"), r"'south' and 'south.' may be one"),
        (
            CLEAN.replace("100.", "45322.33334").replace("south,0,3", "south,0,45322.333347"),
            r"line 2: .* count of days",
        ),
        ("", r"boxes.csv is empty"),
        (CLEAN.splitlines()[0], r"no rows below its header"),
    ],
)
def test_a_broken_file_is_named_with_the_place(save, text, message):
    with pytest.raises(FixyError, match=message):
        content(save(text))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (boxes(time=[0, 1], x=[1, np.nan]), {}, "The DataFrame, row 1: x is empty"),
        (boxes(time=[0, 1], score=[None, 0.5]), {}, "source column"),
        (boxes(time=[0, 1]), {"results": boxes(time=[1000, 2000])}, "no frame in common"),
        (boxes(time=[0, 1]), {"columns": {"track": "uuid"}}, "columns names 'uuid'"),
        (boxes(time=[0, 1]), {"columns": {"uuid": "track"}}, "maps our names to yours"),
        (boxes(time=[0, 1], pose_x=[0, None], pose_y=0, pose_yaw=0), {}, "has poses, but none at .* 1"),
    ],
)
def test_ambiguous_tables_are_refused(table, options, message):
    with pytest.raises(FixyError, match=message):
        content(table, **options)


def test_a_drive_gives_the_same_findings_by_way_of_a_spreadsheet(save, dataset_name):
    scene, _ = plant_errors(simulate_drive(frames=20, lidar=False), rate=0.4)
    rows, poses = scene.boxes, scene.frames.world_from_frame[scene.boxes.frame]
    table = pd.DataFrame(rows.shape, columns=["X", "Y", "Z", "Length", "Width", "Height", "Yaw"]).assign(
        Scene=scene.name,
        Time=scene.frames.time_s[rows.frame],
        Class=np.array(scene.classes)[rows.class_code],
        Track=rows.identity,
        Score=rows.confidence,
        Source=np.where(scene.human, "human", "model"),
        ego_x=poses[:, 0, 3],
        ego_y=poses[:, 1, 3],
        ego_yaw=np.arctan2(poses[:, 1, 0], poses[:, 0, 0]),
    )

    def findings(dataset):
        found = compute_fixy(dataset, scene_field="scene", time_field="timestamp", pose_field="pose").findings
        return sorted((finding.kind, finding.frames, finding.reason) for finding in found)

    expected = findings(ingest_scenes([scene]))
    assert len(expected) > 5
    assert findings(import_table(save(table.to_csv(sep=";", decimal=",")), dataset_name)) == expected


def test_parquet_reads_as_csv_does(save, tmp_path):
    pd.read_csv(io.StringIO(CLEAN), dtype={"scene": str}).to_parquet(tmp_path / "boxes.parquet")
    assert content(tmp_path / "boxes.parquet") == content(save(CLEAN))


def test_bin_clouds_have_four_floats_a_point_unless_told(tmp_path):
    def points(count, **options):
        np.arange(count, dtype="<f4").tofile(tmp_path / "0.bin")
        (drive,) = BoxTables(boxes(time=[0], lidar=str(tmp_path / "0.bin")), **options)
        return drive.scene.load_points(0)[:, 0].tolist()

    assert points(8) == [0, 4] and points(10, floats_per_point=5) == [0, 5]
    with pytest.raises(FixyError, match="do not have 4 floats a point"):
        points(10)


def test_an_attribute_with_an_exponent_is_a_number_and_a_hash_is_not(save):
    table = save("frame,label,x,y,z,l,w,h,yaw,speed,hash\n0,car,1,2,3,4,2,1,0,1e-07,12e45")
    (recording,) = BoxTables(table, fps=10)
    assert [recording.scene.boxes.attributes[name][0] for name in ("speed", "hash")] == [1e-7, "12e45"]
