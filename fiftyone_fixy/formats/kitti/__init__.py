"""The KITTI tracking and object benchmarks."""

from ..registry import Format
from .reading import read_sequences

FORMAT = Format("kitti", read_sequences)
