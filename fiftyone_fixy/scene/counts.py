"""The counts of a scene's audit that say what it could check."""

from enum import Enum


class AuditCount(str, Enum):
    """Keys of `counts` that are stored for each scene, by name, for the gate. The summary shows the words."""

    RUINED = "scenes with a fault of the whole drive, so not audited further"
    FRAMES_SEARCHED = "labelled frames in which the lidar looked for missed objects"
    UNREADABLE_CLOUDS = "point clouds that could not be read"
    MISMATCHED_CLOUDS = "scenes whose point clouds do not match their labels, so were not used"
    SET_ASIDE = "surer sightings outside where the team seems to label, so not reported"
    USELESS_IDS = "scenes whose ids only count the boxes in each frame, so labels were linked by motion"
    WITHOUT_ID = "labels without a track id, linked by motion"
    UNCOUNTED = "labels with neither a point cloud nor a count, so min_points could not apply"
    UNRANGED = "labels in scenes where the sensor's place is unknown, so range_m could not apply"
