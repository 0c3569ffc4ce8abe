"""A check for each kind of mistake, in the language of `loa`. Each registers itself in its own file."""

from importlib import import_module
from pkgutil import iter_modules

from .check import Check, Scorer, Signal, Stage, fact
from .drafts import Draft, Edits
from .norms import Norms
from .registry import kinds, register, registered, unregister
from .settings import Settings

for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)

__all__ = [
    "Check",
    "Draft",
    "Edits",
    "Norms",
    "Scorer",
    "Settings",
    "Signal",
    "Stage",
    "fact",
    "kinds",
    "register",
    "registered",
    "unregister",
]
