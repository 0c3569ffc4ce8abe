"""Lets early steps glance at a few of a scene's clouds without those being read twice."""

from ..geometry import NDArrayFloat
from ..scene import PointLoader

MOST_HELD = 6


class HeldClouds:
    """A PointLoader that holds the first few clouds until `release`."""

    def __init__(self, load: PointLoader) -> None:
        self._load, self._room = load, MOST_HELD
        self._held: dict[int, NDArrayFloat | None] = {}

    def __call__(self, frame: int) -> NDArrayFloat | None:
        if frame in self._held:
            return self._held[frame]
        points = self._load(frame)
        if len(self._held) < self._room:
            self._held[frame] = points
        return points

    def release(self) -> None:
        self._held, self._room = {}, 0
