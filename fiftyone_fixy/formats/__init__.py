"""Label formats, in and out. To add one, write a module that makes a `LabelFormat`, and register it below."""

from . import argoverse, kitti, nuscenes, openlabel, supervisely, table
from .exporting import export_labels
from .registry import FORMATS, LabelFormat, register

import_kitti = register(kitti.FORMAT)
import_nuscenes = register(nuscenes.FORMAT)
import_supervisely = register(supervisely.FORMAT)
import_openlabel = register(openlabel.FORMAT)
import_argoverse = register(argoverse.FORMAT)
import_table = register(table.FORMAT)

__all__ = [
    "FORMATS",
    "LabelFormat",
    "export_labels",
    "import_argoverse",
    "import_kitti",
    "import_nuscenes",
    "import_openlabel",
    "import_supervisely",
    "import_table",
    "register",
]
