"""The KITTI tracking and object benchmarks."""

from ..registry import Format
from .reading import read_sequences
from .writing import write_kitti

FORMAT = Format("kitti", read_sequences, write_kitti)
