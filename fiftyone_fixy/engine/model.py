"""A fitted model: everything learned. Its file holds nothing of the user's code."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

from typing_extensions import Self

from ..aside import write_text
from ..checks import Check, Norms, Scorer, Settings, registered
from ..checks.screening import assign_blame
from ..errors import FixyError
from ..geometry import NDArrayFloat
from ..loa import FittedRule, Rule
from ..loa.features import id_from_name
from ..scene import Finding, Scene, Source
from ..tracking.calibrating import recalibrate
from ..tracking.calibration import Calibration, fold, folded_map
from ..witnesses import registered_witnesses
from .analysis import Analysis
from .codec import decode, encode
from .lessons import Lessons
from .migration import migrated
from .spec import resolve_spec
from .training import FittedScorer, train

MODEL_VERSION = 3
_FORMAT = "fixy-model"
_STORED = (
    "task",
    "spec_name",
    "norms",
    "fitted",
    "remarks",
    "class_map",
    "witnesses",
    "lessons",
)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by fitting; pass it as `model=` to audit other data by what was normal there."""

    task: str
    spec_name: str
    norms: Norms
    fitted: dict[str, FittedScorer]  # by the name of the check or signal
    remarks: tuple[str, ...]
    class_map: dict[str, tuple[str, ...]]  # as declared, with names folded
    # The code for `fitted`, which so reaches workers that never registered it. `for_run` sets it.
    scorers: tuple[type[Scorer], ...] = ()
    witnesses: dict[str, Any] = field(default_factory=dict)  # what each learned, by its name
    lessons: Lessons = field(default_factory=Lessons)  # what verdicts taught

    def __repr__(self) -> str:
        return f"<Model for task={self.task!r}, spec {self.spec_name!r}>"

    @property
    def notes(self) -> list[str]:
        """What fitting inferred or lacked, as sentences."""
        return [*self.norms.calibration.notes(), *self.remarks, *self.lessons.notes()]

    def taught(self, origin: str, verdicts: Sequence[tuple[Finding, bool]]) -> Self:
        """The same, having learned whether each finding was confirmed. See `Lessons.taught`."""
        return replace(self, lessons=self.lessons.taught(origin, verdicts))

    def adapted(self, scenes: Sequence[Scene]) -> Self:
        """For other data: the same, but with its detectors' scale and alignment where those differ."""
        calibration, notes = recalibrate(self.norms.calibration, scenes)
        if self.task == "labels":
            calibration = assign_blame(calibration, scenes, trusted=self.norms.calibration)
        names = {name for scene in scenes for name in scene.classes if fold(name) not in calibration.classes}
        if names:
            notes.append(
                f"The model never saw these classes, so has no norms for them: {', '.join(sorted(names))}."
            )
        remarks = tuple(dict.fromkeys([*self.remarks, *notes]))
        return replace(self, norms=replace(self.norms, calibration=calibration), remarks=remarks)

    def curve(self, kind: str, evidence_name: str) -> tuple[NDArrayFloat, NDArrayFloat] | None:
        """The values that a piece of evidence usually takes, and their density."""
        checks = [check for check in registered() if issubclass(check, Check) and check.kind == kind]
        places = [(c.name, f.id) for c in checks for f in c.rule.features if f.name == evidence_name]
        places += [(name, id_from_name(evidence_name)) for name in (kind, *(c.name for c in checks))]
        found = (self.fitted[name].rule.usual.get(id) for name, id in places if name in self.fitted)
        return next(filter(None, found), None)

    def rules(self, settings: Settings) -> Iterator[tuple[Scorer, Rule, FittedRule]]:
        """Each signal and check in turn, ready to score."""
        spec = resolve_spec(settings.spec)
        for build in self.scorers:
            scorer = build(settings, self.norms, self.fitted[build.name].state)
            yield scorer, spec.rule_for(scorer), self.fitted[build.name].rule

    def for_run(self, settings: Settings, sources: Sequence[Source]) -> Self:
        """The same for today's checks and features: what it lacks starts from priors, and a note says so.

        Refuses settings or fields that it was not fitted for.
        """
        self._refuse_others(settings, sources)
        spec = resolve_spec(settings.spec)
        scorers = spec.scorers(self.task)
        blank = Analysis.without_boxes(self.norms.calibration, settings, sources)
        blank.measure(self.norms)
        priors = train(scorers, [blank], self.norms)
        fitted, lacking = dict(priors), list[str]()
        for scorer in scorers:
            fitted[scorer.name], new = _merged(self.fitted.get(scorer.name), priors[scorer.name], scorer)
            lacking += new
        gone = [name for name in self.fitted if name not in fitted]
        gone += [
            f"{name}.{id}"
            for name, part in self.fitted.items()
            for id in part.features
            if name in fitted and id not in fitted[name].features
        ]
        if spec.name != self.spec_name and (lacking or gone):
            raise FixyError(
                f"The model was fitted with other features, those of spec {self.spec_name!r}; "
                "pass that spec too"
            )
        notes = _from_priors(lacking)
        if idle := [
            f"{feature.name!r} in {kind}"
            for kind, features in spec.added.items()
            for feature in features
            if feature.learns
            and all(
                fitted[s.name].rule.ignores(feature.id) for s in scorers if getattr(s, "kind", "") == kind
            )
        ]:
            notes.append(f"These features count for nothing, as no example tells by them: {', '.join(idle)}.")
        if gone:
            notes.append(f"This run has no use for what the model learned for: {', '.join(gone)}.")
        remarks = tuple(dict.fromkeys([*self.remarks, *notes]))
        return replace(self, fitted=fitted, scorers=scorers, remarks=remarks)

    def _refuse_others(self, settings: Settings, sources: Sequence[Source]) -> None:
        if settings.task != self.task:
            raise FixyError(f"The model was fitted for task={self.task!r}, not {settings.task!r}")
        if settings.class_map and folded_map(settings.class_map) != self.class_map:
            raise FixyError(
                "class_map is part of the model, and this model was fitted with another. Fit again with it."
            )
        given = [source.field for source in sources if not source.human]
        known = list(self.norms.calibration.detectors)
        if not set(given) <= set(known) and len(given) != len(known):
            raise FixyError(
                f"The model was fitted on the prediction fields {known}, which do not match {given}"
            )

    def to_json(self) -> str:
        state = {part: encode(getattr(self, part)) for part in _STORED}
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
            state = migrated(stored["model"], stored["version"])
            norms, lacking = _read_norms(state["norms"])
            types = get_type_hints(cls)
            parts = {part: decode(state[part], types[part]) for part in (state.keys() & _STORED) - {"norms"}}
            parts["witnesses"] = _read_witnesses(state.get("witnesses", {}), lacking)
            parts["remarks"] += tuple(_from_priors(lacking))
            return cls(norms=norms, **parts)
        except FixyError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise FixyError(f"{name} is corrupt, or not a Fixy model ({error}). Fit it again.") from error

    def save(self, path: str | PathLike[str]) -> None:
        write_text(path, self.to_json())


def load_model(path: str | PathLike[str]) -> Model:
    """Opens a model that `Model.save` wrote."""
    try:
        return Model.from_json(Path(path).expanduser().read_bytes(), f"The model {str(path)!r}")
    except OSError as error:
        raise FixyError(f"Cannot read the model {str(path)!r}: {error.strerror}") from error


def _digest(state: dict[str, Any]) -> str:
    return sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()


def _read_norms(stored: dict[str, Any]) -> tuple[Norms, list[str]]:
    """The norms, and which of them had to start from priors."""
    calibration, lacking = decode(stored["calibration"], Calibration), []
    blank = Analysis.without_boxes(calibration, Settings(), [Source("labels", human=True)])
    norms = Norms.learn([blank.scene], calibration)
    for part, hint in get_type_hints(Norms).items():
        try:
            norms = replace(norms, **{part: decode(stored[part], hint)})
        except (KeyError, TypeError):
            lacking.append(f"norms.{part}")
    return norms, lacking


def _read_witnesses(stored: dict[str, Any], lacking: list[str]) -> dict[str, Any]:
    """What each learned. The names of those whose state no longer fits are added to `lacking`."""
    learned = {}
    for witness in (witness for witness in registered_witnesses() if witness.name in stored):
        try:
            learned[witness.name] = decode(stored[witness.name], get_type_hints(witness)["learned"])
        except TypeError:
            lacking.append(f"the {witness.name} witness")
    return learned


def _merged(
    own: FittedScorer | None, prior: FittedScorer, scorer: type[Scorer]
) -> tuple[FittedScorer, list[str]]:
    """What the model learned where that still fits, else the prior; and the names of what it lacks."""
    if own is None:
        return prior, [scorer.name]
    lacking = [f"{scorer.name}.{id}" for id in prior.features if id not in own.features]
    # With most features new, the old bias and weights would be those of another rule.
    if 2 * len(lacking) > len(prior.features):
        rule, lacking = prior.rule, [f"{scorer.name}'s rule"]
    else:
        rule = own.rule.filled_from(prior.rule, prior.features)
    try:
        hint = type(prior.state) if is_dataclass(prior.state) else get_type_hints(scorer)["learned"]
        state = decode(encode(own.state), hint)
    except TypeError:
        state = None
    if prior.state is not None and state is None:
        state, lacking = prior.state, [*lacking, f"{scorer.name}'s tolerances"]
    return FittedScorer(prior.features, rule, state), lacking


def _from_priors(parts: list[str]) -> list[str]:
    note = f"The model lacks these parts, so they start from priors until you fit again: {', '.join(parts)}."
    return [note] if parts else []
