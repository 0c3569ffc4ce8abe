"""Importers. Each makes a new dataset, all or nothing, and only reads the source files."""

from .kitti import import_kitti
from .nuscenes import import_nuscenes
from .table import import_table

__all__ = ["import_kitti", "import_nuscenes", "import_table"]
