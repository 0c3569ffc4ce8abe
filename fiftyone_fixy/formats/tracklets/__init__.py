"""tracklet_labels.xml: the labels of KITTI's raw drives, and CVAT's KITTI raw format."""

from functools import partial

from ..registry import LabelFormat
from .reading import DatumaroTracklets, Tracklets
from .writing import write_tracklets

FORMAT = LabelFormat(
    "tracklets",
    Tracklets,
    partial(write_tracklets, writer="cvat"),
    file_suffixes=(".zip",),
    aliases=("cvat_kitti",),
    holds_marks=True,
)
DATUMARO_FORMAT = LabelFormat(
    "datumaro_kitti",
    DatumaroTracklets,
    partial(write_tracklets, writer="datumaro"),
    file_suffixes=(".zip",),
    holds_marks=True,
)
