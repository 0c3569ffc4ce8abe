"""What the sensors recorded: reading clouds, the ground, rays, clusters and the fit of points to a box."""

from .counts import LidarCount
from .files import CLOUD_SUFFIXES, Cloud, cloud_files, cloud_stamp, read_cloud, write_pcd
from .origin import infer_origin
