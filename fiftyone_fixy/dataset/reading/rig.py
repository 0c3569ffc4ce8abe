"""Where a dataset keeps its poses and calibration, and what they say about the boxes' frame."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ...errors import FixyError, pass_option
from ...geometry import SE3, NDArrayFloat
from .poses import WORLD_NAMES, Link, Route, Transforms, between, compose, parse_link, routes_from
from .values import Document, dig, numbers

LIDAR_NAME = re.compile("lidar|velo|laser|pcd|point", re.IGNORECASE)
OTHER_SENSOR_NAME = re.compile("cam|image|radar|imu|gps|gnss", re.IGNORECASE)
ORIGIN_FIELD = "sensor_origin"

_UNNAMED: Link = ("", "world")


@dataclass(frozen=True)
class Rig:
    """The transforms and intrinsics that a dataset holds, and which of their frames the boxes are in."""

    pose_field: str | None = None
    other_fields: tuple[str, ...] = ()  # transforms kept on each sample
    static: Transforms = field(default_factory=dict)
    cameras: frozenset[str] = frozenset()
    sensor_frame: str | None = None
    group_slice: str | None = None
    group_field: str | None = None
    lens_fields: tuple[str, ...] = ()  # intrinsics kept on each sample
    lenses: Mapping[str, Document] = field(default_factory=dict)  # and those kept on the dataset

    @property
    def paths(self) -> tuple[str, ...]:
        """What its methods need of a sample."""
        return tuple(filter(None, (self.pose_field, *self.other_fields, self.group_field, ORIGIN_FIELD)))

    def poses(self, documents: list[Document]) -> NDArrayFloat:
        """(f, 4, 4) world from the boxes' frame; NaN where a sample has no sound pose."""

        @cache
        def route(moving: tuple[Link, ...], links: tuple[Link, ...]) -> Route | None:
            routes = _moved_frames(moving, links)
            return routes[self._boxes_frame(routes)] if routes else None

        moving = list(map(self._pose, documents))
        links = list(map(self._links, documents)) if self.other_fields or self.static else moving
        return compose(links, list(map(route, map(tuple, moving), map(tuple, links))))

    def frames(self, document: Document) -> list[str]:
        """The frames that move with a sample's pose: first the one taken for the boxes', then the rest."""
        routes = _moved_frames(tuple(self._pose(document)), self._links(document))
        return list(dict.fromkeys([self._boxes_frame(routes), *routes])) if routes else []

    def sensor_origin(self, document: Document) -> NDArrayFloat | None:
        """(3,) as the sample states it, or else where the calibration mounts a lidar."""
        stated = numbers(document.get(ORIGIN_FIELD))
        if len(stated) == 3 and np.isfinite(stated).all():
            return stated
        mounts = {link: value for link, value in self._links(document).items() if not _is_pose(link)}
        lidars = self._lidars(mounts)
        origin = between([mounts], lidars, self._boxes_frames([document], mounts))[0, :3, 3]
        return origin if np.isfinite(origin).all() else None

    def lens(self, camera: str, image: Document) -> Document | None:
        """An image's own intrinsics, those that it refers to, or those of its slice."""
        own = next(filter(None, map(image.get, self.lens_fields)), {"ref": camera})
        return self.lenses.get(own["ref"]) if "ref" in own else own

    def camera_poses(
        self, camera: str, images: list[Document], lidar: list[Document], in_world: bool
    ) -> NDArrayFloat:
        """(f, 4, 4) the boxes' frame from the camera's; NaN where there is no image or nothing places it."""
        own = [self._own(image) for image in images]
        named = dict.fromkeys(name for links in own for link in links for name in link)
        names = [camera, *(name for name in named if re.search("cam|image", name, re.IGNORECASE))]
        of_image = [{**self.static, **links} for links in own]
        of_lidar = [self._links(document) for document in lidar]
        mounts = [
            {link: value for link, value in {**theirs, **links}.items() if not _is_pose(link)}
            for theirs, links in zip(of_lidar, own, strict=True)
        ]
        frames = self._boxes_frames(lidar, dict.fromkeys(link for links in mounts for link in links))
        world_from_lidar = self.poses(lidar) if self.pose_field else between(of_lidar, frames, WORLD_NAMES)
        mounted, driven = between(mounts, names, frames), between(of_image, names, WORLD_NAMES)
        if in_world:
            mounted = world_from_lidar @ mounted
        else:
            driven = SE3(world_from_lidar).inverse().matrix @ driven
        # An image that has a pose of its own was taken at another moment than the sweep.
        posed = np.array([any(map(_is_pose, links)) for links in own]) & np.isfinite(driven[:, 0, 0])
        places = np.where((posed | np.isnan(mounted[:, 0, 0]))[:, None, None], driven, mounted)
        places[[not image for image in images]] = np.nan
        return places

    def _lidars(self, links: Iterable[Link]) -> list[str]:
        """The frames that are named like the boxes' slice or like a lidar, the likeliest first."""
        names = dict.fromkeys(name for link in links for name in link)
        lidars = [name for name in names if LIDAR_NAME.search(name) and not OTHER_SENSOR_NAME.search(name)]
        return [name for name in names if name.casefold() == (self.group_slice or "\0").casefold()] + lidars

    def _boxes_frames(self, lidar: list[Document], links: Iterable[Link]) -> list[str]:
        """The frames that the boxes may be in, the likeliest first."""
        own = [source for document in lidar[:1] for source, _ in self._own(document)]
        posed = next(filter(None, map(self.frames, lidar)), [])[:1]
        return list(filter(None, [self.sensor_frame, *posed, *self._lidars(links), *own]))

    def _pose(self, document: Document) -> dict[Link, Any]:
        return self._named(dig(document, self.pose_field)) if self.pose_field else {}

    def _own(self, document: Document) -> dict[Link, Any]:
        links = self._pose(document)
        for name in self.other_fields:
            links = _filled(links, self._named(document.get(name)))
        return links

    def _links(self, document: Document) -> dict[Link, Any]:
        """The sample's own come first and win."""
        return _filled(self._own(document), self.static)

    def _named(self, value: Any) -> dict[Link, Any]:
        if value is None or value == []:
            return {}
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, dict) for item in items):
            return {_UNNAMED: value}
        links = {}
        for item in items:
            if "ref" in item:
                link = parse_link(item["ref"])
                links[link] = self.static.get(link)
            else:
                links[item.get("source_frame") or "", item.get("target_frame") or "world"] = item
        return links

    def _boxes_frame(self, routes: dict[str, Route]) -> str:
        vehicle, *mounted = routes
        if self.sensor_frame in routes:
            return self.sensor_frame
        if named := [name for name in routes if name.casefold() == (self.group_slice or "\0").casefold()]:
            return named[0]
        if LIDAR_NAME.search(vehicle):
            return vehicle
        mounted = [
            name for name in mounted if name not in self.cameras and not OTHER_SENSOR_NAME.search(name)
        ]
        likely = [name for name in mounted if LIDAR_NAME.search(name)] or mounted or [vehicle]
        if len(likely) > 1:
            raise FixyError(
                f"The poses in {self.pose_field!r} place {vehicle!r}, which carries {sorted(likely)}. ",
                pass_option("sensor_frame"),
                " to say which of these frames the boxes are in.",
            )
        return likely[0]


def _filled(links: dict[Link, Any], others: Transforms) -> dict[Link, Any]:
    return links | {link: value for link, value in others.items() if link not in links}


def _is_pose(link: Link) -> bool:
    return any(name.casefold() in WORLD_NAMES for name in link)


def _moved_frames(moving: tuple[Link, ...], links: Iterable[Link]) -> dict[str, Route]:
    """The shortest route from the world to each frame that the pose field moves, nearest first."""
    sources = {source for source, _ in moving}
    for world in (*WORLD_NAMES, *(target for _, target in moving if target not in sources)):
        routes = routes_from(world, links)
        if moved := {name: r for name, r in routes.items() if any(link in moving for link, _ in r)}:
            return moved
    return {}
