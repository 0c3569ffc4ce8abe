"""The checks that a run tries: those registered in this process, and those that installed packages offer."""

from functools import cache
from typing import TypeVar

from ..errors import FixyError
from ..extensions import CHECKS, extension_names, load_extension
from .check import Check, Scorer, Signal

S = TypeVar("S", bound=type[Scorer])

_REGISTERED: dict[str, type[Scorer]] = {}


def register(scorer: S) -> S:
    """Adds a check to every later run, in place of any other of its name. Serves as a class decorator."""
    if not (isinstance(scorer, type) and issubclass(scorer, Check | Signal)):
        raise FixyError(f"register takes a subclass of Check, not {scorer!r}")
    for needed in ("kind" if issubclass(scorer, Check) else "name", "rule"):
        if not hasattr(scorer, needed):
            raise FixyError(f"{scorer.__name__} needs a {needed}")
    if not getattr(scorer, "kind", scorer.name).isidentifier():
        raise FixyError(f"The kind of {scorer.__name__} must be one word, such as 'sunken_label'")
    _REGISTERED[scorer.name] = scorer
    return scorer


def unregister(name: str) -> None:
    """Takes a check out of later runs."""
    if _REGISTERED.pop(name, None) is None:
        raise FixyError(f"No check named {name!r} is registered")


def registered() -> list[type[Scorer]]:
    """Signals, then checks from cause to symptom."""
    for kind in _offered():
        if kind not in _registered_kinds() and register(load_extension(CHECKS, kind)).kind != kind:
            raise FixyError(f"The entry point {kind!r} in {CHECKS} must be named after its check's kind")
    return sorted(_REGISTERED.values(), key=lambda scorer: scorer.stage)


def kinds() -> tuple[str, ...]:
    """Every kind of finding. Imports no installed package."""
    return tuple(dict.fromkeys([*_registered_kinds(), *_offered()]))


def fatal_kinds() -> set[str]:
    """Those of which one finding fails the gate."""
    return {check.kind for check in registered() if issubclass(check, Check) and check.fatal}


def _registered_kinds() -> list[str]:
    return [check.kind for check in _REGISTERED.values() if issubclass(check, Check)]


@cache
def _offered() -> list[str]:
    """Reading every installed package's entry points takes longer than scoring a small scene."""
    return extension_names(CHECKS)
