"""Where on the map a team labels: one area, or one for each scene, in the coordinates of the poses."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..errors import FixyError
from ..geometry import NDArrayBool, NDArrayFloat, NDArrayInt, X, Y, transform_boxes
from ..scene import Scene

_FORMS = (
    "three or more (x, y) corners, a shapely polygon, GeoJSON or its file, or a dict of those by scene name"
)


class MapRegion:
    """`stored` is plain JSON, from which it can be made again. A scene that it does not name is unbounded."""

    def __init__(self, source: Any) -> None:
        source = _read(source)
        if isinstance(source, Mapping) and not _is_geojson(source):
            self._areas: dict[str | None, Any] = {str(name): _area(own) for name, own in source.items()}
        else:
            self._areas = {None: _area(source)}
        if not self._areas:
            raise FixyError(f"map_region is empty. Give {_FORMS}")

    @property
    def stored(self) -> dict[str, Any]:
        plain = {name: json.loads(shapely.to_geojson(area)) for name, area in self._areas.items()}
        return plain.get(None) or {str(name): area for name, area in plain.items()}

    def applies_to(self, scene: Scene) -> bool:
        return scene.grounded and bool(self._areas.keys() & {None, scene.name})

    def covers(self, scene: Scene, frame: NDArrayInt, shape: NDArrayFloat) -> NDArrayBool:
        """Which of these (n, 7) boxes, each in its frame's coordinates, have their centres in it."""
        if not self.applies_to(scene):
            return np.ones(len(shape), bool)
        poses = scene.frames.world_from_frame
        world = shape if poses is None else transform_boxes(shape, poses[frame])
        area = self._areas.get(scene.name, self._areas.get(None))
        return shapely.intersects_xy(area, world[:, X], world[:, Y])


def _is_geojson(source: Any) -> bool:
    return isinstance(source, Mapping) and isinstance(source.get("type"), str)


def _read(source: Any) -> Any:
    """A path's contents, or the value of JSON text."""
    if not isinstance(source, str | os.PathLike):
        return source
    inline = isinstance(source, str) and source.lstrip().startswith(("{", "["))
    try:
        return json.loads(str(source) if inline else Path(source).expanduser().read_bytes())
    except (OSError, ValueError) as error:
        raise FixyError(f"Cannot read map_region {str(source)[:200]!r} as GeoJSON: {error}") from error


def _area(source: Any) -> Any:
    source = _read(source)
    source = getattr(source, "__geo_interface__", source)
    try:
        shape = shapely.from_geojson(json.dumps(source)) if _is_geojson(source) else shapely.Polygon(source)
    except (ValueError, TypeError, KeyError, shapely.errors.ShapelyError) as error:
        raise FixyError(f"map_region must be {_FORMS} ({error})") from error
    parts = shapely.get_parts(shapely.get_parts(shapely.force_2d(shape)))
    polygons = [part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty]
    if not polygons:
        raise FixyError(f"map_region holds no polygon. Give {_FORMS}")
    for polygon in (polygon for polygon in polygons if not polygon.is_valid):
        raise FixyError(
            f"map_region needs its corners in order around an area: {shapely.is_valid_reason(polygon)}"
        )
    return shapely.union_all(polygons)
