"""The KITTI tracking and object benchmarks."""

from ..registry import LabelFormat
from .reading import read_sequences
from .writing import write_kitti

FORMAT = LabelFormat("kitti", read_sequences, write_kitti)
