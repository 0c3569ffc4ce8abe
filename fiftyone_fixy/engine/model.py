"""A fitted model: everything learned, with nothing of the user's code."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

from typing_extensions import Self

from ..checks import FINDERS, Norms
from ..errors import FixyError
from ..geometry import Array
from ..loa import FittedRule
from ..scene import Scene, Source
from ..tracking.calibration import fold, folded_map, recalibrate
from .codec import decode, encode
from .settings import Settings
from .spec import resolve_spec

MODEL_VERSION = 1
_FORMAT = "fixy-model"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by fitting; pass it as `model=` to audit other data by what was normal there."""

    task: str
    spec_name: str
    features: dict[str, tuple[str, ...]]  # the names in each finder's rule
    norms: Norms
    tolerances: dict[str, Any]  # by finder
    rules: dict[str, FittedRule]  # by finder and gauge
    remarks: tuple[str, ...]
    class_map: dict[str, tuple[str, ...]]  # as declared, with names folded

    def __repr__(self) -> str:
        return f"<Model for task={self.task!r}, spec {self.spec_name!r}>"

    @property
    def notes(self) -> list[str]:
        """What fitting inferred or lacked, as sentences."""
        return [*self.norms.calibration.notes(), *self.remarks]

    def adapted(self, scenes: Sequence[Scene]) -> Self:
        """For other data: the same, but with its detectors' scale and alignment where those differ."""
        calibration, notes = recalibrate(self.norms.calibration, scenes)
        names = {name for scene in scenes for name in scene.classes if fold(name) not in calibration.classes}
        if names:
            notes.append(
                f"The model never saw these classes, so has no norms for them: {', '.join(sorted(names))}."
            )
        remarks = tuple(dict.fromkeys([*self.remarks, *notes]))
        return replace(self, norms=replace(self.norms, calibration=calibration), remarks=remarks)

    def curve(self, kind: str, evidence_name: str) -> tuple[Array, Array] | None:
        """The values that a piece of evidence usually takes, and their density."""
        for finder in FINDERS[self.task]:
            if (
                finder.kind == kind
                and finder.name in self.rules
                and evidence_name in self.rules[finder.name].usual
            ):
                return self.rules[finder.name].usual[evidence_name]
        return None

    def check(self, settings: Settings, sources: Sequence[Source]) -> None:
        """Refuses settings or fields that this model was not fitted for."""
        if settings.task != self.task:
            raise FixyError(f"The model was fitted for task={self.task!r}, not {settings.task!r}")
        wanted = {
            f.name: tuple(x.name for x in rule.features)
            for f, rule in resolve_spec(settings.spec).finders(self.task)
        }
        if wanted != self.features:
            raise FixyError(
                f"The model was fitted with other features, those of spec {self.spec_name!r}; "
                "pass that spec too"
            )
        if settings.class_map and folded_map(settings.class_map) != self.class_map:
            raise FixyError(
                "class_map is part of the model, and this model was fitted with another. Fit again with it."
            )
        given, known = (
            [source.field for source in sources if not source.human],
            list(self.norms.calibration.detectors),
        )
        if not set(given) <= set(known) and len(given) != len(known):
            raise FixyError(
                f"The model was fitted on the prediction fields {known}, which do not match {given}"
            )

    def to_json(self) -> str:
        state = {part.name: encode(getattr(self, part.name)) for part in fields(self)}
        return json.dumps(
            {"format": _FORMAT, "version": MODEL_VERSION, "sha256": _digest(state), "model": state}
        )

    @classmethod
    def from_json(cls, text: str | bytes, name: str = "The model") -> Self:
        try:
            stored = json.loads(text)
            if stored["format"] != _FORMAT:
                raise KeyError("format")
            if stored["version"] > MODEL_VERSION:
                raise FixyError(
                    f"{name} has format version {stored['version']}, from a newer release; "
                    f"this one reads up to {MODEL_VERSION}. Upgrade fiftyone-fixy."
                )
            if stored["sha256"] != _digest(stored["model"]):
                raise ValueError("its checksum does not match")
            return cls(**{part: decode(value) for part, value in stored["model"].items()})
        except FixyError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise FixyError(f"{name} is corrupt, or not a Fixy model ({error}). Fit it again.") from error

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.to_json())


def load_model(path: str | PathLike[str]) -> Model:
    """Opens a model that `Model.save` wrote."""
    try:
        return Model.from_json(Path(path).read_bytes(), f"The model {str(path)!r}")
    except OSError as error:
        raise FixyError(f"Cannot read the model {str(path)!r}: {error.strerror}") from error


def _digest(state: dict[str, Any]) -> str:
    return sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()
