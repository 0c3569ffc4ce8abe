"""Where the labellers were asked to label, learned from where they did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from scipy.spatial import KDTree
from typing_extensions import Self

from ..estimate import label_tracks
from ..geometry import NDArrayBool, NDArrayFloat, ground_position, half_angle, wrap_angle
from ..loa import Groups, LogScore, TrackFeature
from ..scene import NONE, TrackedScene
from ..scene.counts import AuditCount
from ..tracking.label_statistics import SURE_RANK
from .settings import Settings

_STRAY_SHARE = 0.003  # of labels that lie outside all the same
_SLACK_M = 1.5
_NO_LIMIT = 1e6
_CONFIDENT_RANK = 0.35
_UNLABELLED_SHARE = 0.8  # of the objects beyond a limit, for it to bind
_CHANCE_ODDS = 500  # against just those outside being the ones missed, were objects missed at random
_MARKING_OBJECTS = 3  # that must come near a limit to show where it is
_STANDING_M, _CELL_M, _NEAREST_CELLS = 3.0, 2.0, 12
_ONE_SPACE_M = 3.0  # the next place in a row of parked cars is not further out
_FEWEST_STANDING, _SHARES = 10, np.linspace(0, 1, 51)
_BY_SHARE_AS_REMOTE = (0.0, 0.05, 0.25), (-1.5, -0.8, 0.0)  # log odds
_UNMAPPED = "scenes without poses, or not named in map_region, so it could not apply"
_OFF_THE_MAP = "scenes wholly outside map_region"
_SIDES = ("range", "bearing", "+x", "-x", "+y", "-y")


@dataclass(frozen=True)
class LabelledArea:
    """Limits on range, bearing and each axis that hold nearly all labels, and how far out they stand."""

    facing_rad: float
    limits: NDArrayFloat  # one for each of _SIDES; metres, but radians from `facing_rad` for the bearing
    binding: NDArrayBool  # bool: confident predictions lie beyond this limit, and go unlabelled
    doubt_m: NDArrayFloat | None = None  # how much further each may lie, where few objects come near it
    remoteness_m: NDArrayFloat | None = None  # quantiles of `_remoteness_m`, for the labelled objects

    @classmethod
    def learn(cls, scenes: Sequence[TrackedScene]) -> Self:
        each = [_remoteness_m(label_tracks(scene, usable_only=True)) for scene in scenes]
        known = np.concatenate([np.zeros(0), *(metres[np.isfinite(metres)] for metres in each)])
        remoteness_m = np.quantile(known, _SHARES) if len(known) >= _FEWEST_STANDING else None
        return replace(cls._around_the_sensor(scenes), remoteness_m=remoteness_m)

    @classmethod
    def _around_the_sensor(cls, scenes: Sequence[TrackedScene]) -> Self:
        scenes = [scene for scene in scenes if scene.has_viewpoint]
        labels = np.concatenate([np.zeros((0, 7)), *(s.shape[s.human & s.usable] for s in scenes)])
        if not len(labels):
            return cls(0.0, np.full(len(_SIDES), _NO_LIMIT), np.zeros(len(_SIDES), bool))
        facing, all_round = _facing(np.angle(ground_position(labels)))
        limits = np.quantile(_extents(labels, facing), 1 - _STRAY_SHARE, axis=0, method="higher")
        limits[1] = _NO_LIMIT if all_round else limits[1]
        area = cls(facing, limits, np.zeros(len(_SIDES), bool))

        objects = sum(len(np.unique(scene.track[scene.human & scene.usable])) for scene in scenes)
        beyond, matched = (
            np.concatenate(parts) for parts in zip(*map(area._confident_chains, scenes), strict=True)
        )
        binding = np.zeros(len(_SIDES), bool)
        for side in (1, 0, 2, 3, 4, 5):
            outside = beyond[:, side] & ~beyond[:, binding].any(axis=1)
            missed = int((outside & ~matched).sum())
            binding[side] = (
                missed >= max(3, _UNLABELLED_SHARE * outside.sum())
                and comb(objects + missed, min(missed, 20)) > _CHANCE_ODDS
            )
        nearest = [label_tracks(scene, usable_only=True) for scene in scenes]
        room_m = np.vstack(
            [np.minimum.reduceat(area._room_m(t.boxes.shape), t.starts) for t in nearest if len(t)]
        )
        return cls(facing, limits, binding, np.sort(room_m, axis=0)[:_MARKING_OBJECTS][-1].clip(0))

    def _confident_chains(self, scene: TrackedScene) -> tuple[NDArrayBool, NDArrayBool]:
        """For each, which limits it lies mostly beyond, and whether it ever matches a label."""
        rows = np.flatnonzero(
            scene.leads & scene.usable & scene.labelled[scene.frame] & ~(scene.rank < _CONFIDENT_RANK)
        )
        _, chain, count = np.unique(scene.chain[rows], return_inverse=True, return_counts=True)
        past = self._room_m(scene.shape[rows]) < -_SLACK_M
        share = np.column_stack([np.bincount(chain, side, len(count)) for side in past.T]) / count[:, None]
        steady = count >= min(3, scene.labelled.sum() if scene.scene.sequential else 1)
        return share[steady] > 0.5, np.bincount(chain, scene.partner[rows] != NONE, len(count))[steady] > 0

    def _room_m(self, shape: NDArrayFloat) -> NDArrayFloat:
        extents = _extents(shape, self.facing_rad)
        room = self.limits - extents
        room[:, 1] = np.minimum(room[:, 1], 1.5) * extents[:, 0] if self.limits[1] < np.pi else _NO_LIMIT
        return room

    def margin_m(self, shape: NDArrayFloat) -> NDArrayFloat:
        """How far these boxes reach into the wedge of labelled bearings, up to 15 m."""
        all_round = self.limits[1] >= np.pi
        return (np.full(len(shape), _NO_LIMIT) if all_round else self._room_m(shape)[:, 1]).clip(-5, 15)

    def holds(self, shape: NDArrayFloat) -> NDArrayBool:
        """Which boxes lie within every limit, whether or not it is known to bind."""
        doubt_m = 0 if self.doubt_m is None else np.where(self.binding, 0, self.doubt_m)
        return (self._room_m(shape) + doubt_m).min(axis=1) > -_SLACK_M

    def excludes(self, shape: NDArrayFloat) -> NDArrayBool:
        if not self.binding.any():
            return np.zeros(len(shape), bool)
        return self._room_m(shape)[:, self.binding].min(axis=1, initial=0) < -_SLACK_M

    def remoteness(self, scene: TrackedScene) -> NDArrayFloat:
        """(n, 2) for each box of a standing chain: metres, and the share of labelled objects as remote."""
        found, rows = np.full((len(scene), 2), np.nan), np.flatnonzero(scene.leads | scene.sensed)
        if self.remoteness_m is not None and len(rows):
            chains = Groups.of(scene, rows, scene.chain[rows])
            metres = _remoteness_m(chains)[chains.group]
            found[chains.boxes.rows] = np.column_stack(
                [metres, 1 - np.interp(metres - _ONE_SPACE_M, self.remoteness_m, _SHARES)]
            )
        return found

    def notes(self) -> list[str]:
        facing, half = np.degrees([self.facing_rad, self.limits[1]])
        words = [
            f"beyond {self.limits[0]:.0f} m",
            f"outside bearings {facing - half:.0f}° to {facing + half:.0f}°",
        ]
        words += [
            f"beyond {limit:.0f} m along {side}"
            for side, limit in zip(_SIDES[2:], self.limits[2:], strict=True)
        ]
        where = " or ".join(word for word, binds in zip(words, self.binding, strict=True) if binds)
        return (
            [f"Labelling stops {where}: objects detected there are not reported as missing."] if where else []
        )


def _remoteness_m(objects: Groups) -> NDArrayFloat:
    """How far each lies from the ego's path and from every other object's labels. NaN unless it stands.

    Teams label along roads, and leave out what stands deep in car parks and yards.
    """
    scene, position = objects.boxes.scene, objects.boxes.world_position
    metres, labels = np.full(len(objects), np.nan), np.flatnonzero(scene.human)
    stands = np.abs(objects.last(position) - objects.first(position)) < _STANDING_M
    if not (scene.scene.sequential and len(labels) and stands.any()):
        return metres
    ego = scene.world_from_frame[: len(scene.frame_time_s) * scene.has_viewpoint, :2, 3]
    place, track = (
        np.vstack([scene.world[labels, :2], ego]),
        np.append(scene.track[labels], np.full(len(ego), NONE)),
    )
    cell = np.column_stack([place // _CELL_M, track])
    fresh = np.lexsort(cell.T)
    fresh = fresh[np.diff(cell[fresh], axis=0, prepend=np.nan).any(axis=1)]
    centre = (objects.sum(position) / objects.count)[stands]
    apart_m, nearest = KDTree(place[fresh]).query(np.column_stack([centre.real, centre.imag]), _NEAREST_CELLS)
    own = (
        np.append(track[fresh], NONE)[nearest] == objects.first(scene.track[objects.boxes.rows])[stands, None]
    )
    metres[stands] = np.where(own, np.inf, apart_m).min(axis=1)
    return np.where(np.isinf(metres), np.nan, metres)


def _far_out(chains: Groups) -> NDArrayFloat:
    share = chains.mean(chains.boxes["remoteness"][:, 1])
    return np.interp(share, *_BY_SHARE_AS_REMOTE)


REMOTENESS = TrackFeature(
    lambda chains: chains.mean(chains.boxes["remoteness"][:, 0]),
    id="remoteness",
    name="distance from the ego's path and from all labels",
    unit="m",
    distribution=LogScore(_far_out),
)
"""For a missed object: it counts against one that stands further out than labelled ones do."""


def keep_to_what_is_asked(scene: TrackedScene, settings: Settings) -> Counter[str]:
    """Adds the limits that the user stated to those that were inferred, and counts what the latter hide."""
    on_the_map = settings.on_the_map(scene.scene, scene.frame, scene.shape)
    asked = settings.asks_for(scene.shape, scene.has_viewpoint) & on_the_map
    audited = np.array([settings.audits(name) for name in scene.classes] + [settings.classes is None])
    bare = scene.leads & scene.usable & scene.labelled[scene.frame] & (scene.partner == NONE)
    hidden = bare & ~(scene.rank < SURE_RANK) & audited[scene.columns["meant_class"]] & asked
    counts: Counter[str] = Counter()
    counts[AuditCount.SET_ASIDE] = int((hidden & scene.columns["unlabelled_area"]).sum())
    counts[_UNMAPPED] = int(not all(region.applies_to(scene.scene) for region in settings.map_regions))
    counts[_OFF_THE_MAP] = int(len(scene) > 0 and not on_the_map.any())
    scene.columns["unlabelled_area"] |= ~asked
    if any(region.applies_to(scene.scene) for region in settings.map_regions):
        scene.columns["remoteness"][:] = np.nan  # the user has said where to label
    return +counts


def _facing(bearing: NDArrayFloat) -> tuple[float, bool]:
    """The middle of the narrowest arc that holds nearly all bearings, and whether that is all round."""
    ordered = np.sort(bearing)
    strays = int(_STRAY_SHARE * len(ordered))
    empty = np.append(ordered, ordered + 2 * np.pi)[strays + 1 :][: len(ordered)] - ordered
    widest = empty.argmax()
    return float(wrap_angle(ordered[widest] + empty[widest] / 2 + np.pi)), bool(empty[widest] < np.pi / 6)


def _extents(shape: NDArrayFloat, facing_rad: float) -> NDArrayFloat:
    position = ground_position(shape)
    # An object is labelled for as long as a part of it is in view.
    off_axis = np.abs(np.angle(position * np.exp(-1j * facing_rad))) - half_angle(shape)
    x, y = position.real, position.imag
    return np.column_stack([np.abs(position), off_axis, x, -x, y, -y])
