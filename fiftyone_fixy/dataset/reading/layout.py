"""Where a dataset keeps its boxes, scenes, times and poses."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

from ...errors import FixyError, Mention, pass_option
from ...geometry import NDArrayBool, NDArrayFloat
from ...scene import Source

FRAMES = "frames."
TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
TIME_UNITS = tuple(TICKS_PER_SECOND)

_FIELD_PATH = re.compile(r"[^$.\0][^.\0]*(\.[^$.\0][^.\0]*)*")
_ATTRIBUTE = re.compile(r"[^$.\0][^.\0]*")


@dataclass(frozen=True)
class Layout:
    """How to read a dataset. None means "absent" for a field and "infer it" for the rest."""

    label_field: str | None = None
    pred_fields: Sequence[str] = ()
    scene_field: str | None = None
    time_field: str | None = None
    pose_field: str | None = None
    time_unit: str | None = None
    fps: float | None = None  # time_field holds frame numbers
    id_attr: str | None = None
    group_slice: str | None = None
    sensor_frame: str | None = None  # the boxes' frame among the dataset's transforms
    in_world: bool | None = None  # the boxes are stored in world coordinates
    ignore_attr: str | None = "ignore"
    scene_expression: str | None = None  # a dynamic group's key as Extended JSON, where it is not one field

    def __post_init__(self) -> None:
        given: Any = self.pred_fields or ()
        several = isinstance(given, Iterable) and not isinstance(given, str)
        object.__setattr__(self, "pred_fields", tuple(given) if several else (given,))
        self._check_names()
        self._check_clock()
        if self.in_world not in (None, True, False):
            raise FixyError(Mention("in_world"), f" must be True, False or None, not {self.in_world!r}")

    @property
    def sources(self) -> tuple[Source, ...]:
        """The labels first, then each field of predictions."""
        labels = [Source(self.label_field, human=True)] if self.label_field else []
        return (*labels, *(Source(field, human=False) for field in self.pred_fields))

    @property
    def has_scenes(self) -> bool:
        return bool(self.scene_field or self.scene_expression)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"pred_fields": list(self.pred_fields)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Layout":
        return cls(**values)

    def _check_names(self) -> None:
        for pred_field in self.pred_fields:
            _check_name("pred_field", pred_field, _FIELD_PATH)
        for argument in ("label_field", "scene_field", "time_field", "pose_field", "id_attr", "ignore_attr"):
            if (name := getattr(self, argument)) is not None:
                _check_name(argument, name, _FIELD_PATH if argument.endswith("field") else _ATTRIBUTE)
        fields = [source.field for source in self.sources]
        if twice := [field for field in fields if fields.count(field) > 1]:
            raise FixyError(
                f"The field {twice[0]!r} is given twice as labels or predictions. "
                "To check labels on their own, ",
                pass_option("pred_field", None),
                ".",
            )

    def _check_clock(self) -> None:
        if self.time_unit not in (None, *TIME_UNITS):
            raise FixyError(Mention("time_unit"), f" must be one of {TIME_UNITS}, not {self.time_unit!r}")
        if self.fps is None:
            return
        if not isinstance(self.fps, Real) or not 0 < float(self.fps) < math.inf:
            raise FixyError(
                Mention("fps"), f" must be a positive number of frames a second, not {self.fps!r}"
            )
        if self.time_unit:
            raise FixyError(
                pass_option("time_unit"),
                " for timestamps or ",
                Mention("fps"),
                " for frame numbers, not both",
            )
        object.__setattr__(self, "fps", float(self.fps))


@dataclass(frozen=True)
class Contents:
    """What the fields hold, and what to read beyond the boxes themselves."""

    dimensions: int = 3  # 2 for boxes in images, 0 for classifications
    list_name: str | None = "detections"  # None for a field of one label
    attributes: Sequence[str] = ()  # of the first source's labels
    cameras: Mapping[str, Sequence[str]] | None = None  # by image slice, its fields of 2D boxes; None is all
    inputs: Mapping[str, str] = field(default_factory=dict)  # by name, further paths of each sample
    min_confidence: float | None = None  # less confident labels count as absent
    in_video: bool = False  # the fields are on a video's frames
    as_stored: bool = False  # boxes in world coordinates stay there
    clouds: bool = True  # False leaves the point clouds' files alone
    legacy: bool = False  # see Axes

    def __post_init__(self) -> None:
        for name in self.attributes:
            _check_name("attributes", name, _ATTRIBUTE)
        floor = self.min_confidence
        if floor is not None and not (isinstance(floor, Real) and math.isfinite(floor)):
            raise FixyError(Mention("min_confidence"), f" must be a number or None, not {floor!r}")

    def is_weak(self, confidence: NDArrayFloat) -> NDArrayBool:
        return confidence < (-math.inf if self.min_confidence is None else self.min_confidence)

    def path(self, name: str) -> str:
        """Of a field, within the samples or frames that hold it."""
        return name.removeprefix(FRAMES) if self.in_video else name

    def labels_path(self, name: str) -> str:
        return f"{self.path(name)}.{self.list_name}" if self.list_name else self.path(name)


def _check_name(argument: str, name: Any, pattern: re.Pattern[str]) -> None:
    if not isinstance(name, str) or not pattern.fullmatch(name):
        kind = "a field" if pattern is _FIELD_PATH else "an attribute"
        raise FixyError(Mention(argument), f" must be the name of {kind}, not {name!r}")
