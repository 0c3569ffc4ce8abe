"""Point cloud files: PCD, PLY, raw .bin sweeps, and FiftyOne's .fo3d scenes that name them."""

from .clouds import CLOUD_SUFFIXES, Cloud, cloud_files, cloud_stamp, read_cloud
from .pcd import write_pcd
