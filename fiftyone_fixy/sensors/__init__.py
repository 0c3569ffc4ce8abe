"""What the sensors recorded: reading clouds, the ground, rays, clusters and the fit of points to a box."""

from .files import CLOUD_SUFFIXES, Cloud, cloud_files, cloud_stamp, read_cloud, write_pcd
from .interior import count_points, interior_points
from .origin import infer_origin
