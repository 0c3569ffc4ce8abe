"""Label formats, in and out. To add one, write a module that makes a `LabelFormat`, and register it below."""

from . import (
    argoverse,
    cvat,
    kitti,
    nuscenes,
    openlabel,
    openpcdet,
    supervisely,
    sustechpoints,
    table,
    tracklets,
)
from .exporting import export_labels
from .registry import FORMATS, LabelFormat, register

import_kitti = register(kitti.FORMAT)
import_nuscenes = register(nuscenes.FORMAT)
import_supervisely = register(supervisely.FORMAT)
import_openlabel = register(openlabel.FORMAT)
import_argoverse = register(argoverse.FORMAT)
import_cvat = register(cvat.FORMAT)
import_sustechpoints = register(sustechpoints.FORMAT)
import_openpcdet = register(openpcdet.FORMAT)
import_tracklets = register(tracklets.FORMAT)
import_datumaro_kitti = register(tracklets.DATUMARO_FORMAT)
import_table = register(table.FORMAT)

__all__ = [
    "FORMATS",
    "LabelFormat",
    "export_labels",
    "import_argoverse",
    "import_cvat",
    "import_datumaro_kitti",
    "import_kitti",
    "import_nuscenes",
    "import_openlabel",
    "import_openpcdet",
    "import_supervisely",
    "import_sustechpoints",
    "import_table",
    "import_tracklets",
    "register",
]
