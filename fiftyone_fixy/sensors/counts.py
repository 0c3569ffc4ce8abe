"""What a run counts of its point clouds, for the summary and the gate."""

from collections.abc import Mapping
from enum import Enum


class LidarCount(str, Enum):
    """A key of a run's counts. The value is the summary's wording, and the name is what code relies on."""

    READ = "point clouds read"
    UNREADABLE = "point clouds that could not be read"
    SEARCHED = "scenes whose point clouds were searched for unlabelled objects"
    UNSEARCHED = "scenes whose point clouds could not be searched, as too few labelled objects have points"
    MISMATCHED = "scenes whose point clouds do not match their labels, so were not used"
    NO_ORIGIN = "scenes in which the lidar's place is unknown, so no rays were traced"

    @classmethod
    def by_name(cls, counts: Mapping[str, int]) -> dict[str, int]:
        """Those that occur, such as {"read": 45, "unreadable": 2}."""
        return {count.name.lower(): counts[count.value] for count in cls if counts.get(count.value)}
