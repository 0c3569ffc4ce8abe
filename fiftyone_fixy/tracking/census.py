from .label_statistics import Counts, LabelProfile  # noqa: F401
