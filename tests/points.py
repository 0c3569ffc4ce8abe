import numpy as np


def count_points(box, points, ground_margin_m):
    """How many of the (n, 3) points lie in one box, leaving out its lowest `ground_margin_m`."""
    x, y, z, length, width, height, yaw = box
    local = (points[:, 0] - x + 1j * (points[:, 1] - y)) * np.exp(-1j * yaw)
    above_floor = points[:, 2] - (z - height / 2)
    inside = (np.abs(local.real) <= length / 2) & (np.abs(local.imag) <= width / 2)
    return int((inside & (above_floor >= ground_margin_m) & (above_floor <= height)).sum())
