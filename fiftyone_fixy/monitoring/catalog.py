"""From names and functions to assertions."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ..assertions import Assertion, appear, assertion, flicker, multibox, sensor_agreement
from ..errors import FixyError
from ..extensions import ASSERTIONS, extension_names, load_extension

BUILT_IN: dict[str, Callable[[], Assertion]] = {
    "flicker": flicker,
    "appear": appear,
    "multibox": multibox,
    "sensor_agreement": sensor_agreement,
}


def assertion_names() -> list[str]:
    """The built-in assertions, then those of installed packages."""
    return list(dict.fromkeys([*BUILT_IN, *extension_names(ASSERTIONS)]))


def usual_names(with_camera: bool) -> list[str]:
    return [name for name, make in BUILT_IN.items() if with_camera or not make().needs_camera]


def resolve(given: Any, with_camera: bool) -> list[Assertion]:
    """Takes a name, an assertion, a function, or lists of these."""
    assertions = _flatten(given, None)
    if not with_camera and (needy := [a.name for a in assertions if a.needs_camera]):
        raise FixyError(f"{needy[0]} needs a camera: pass camera_field, or camera to a Monitor")
    return assertions


def attributes_of(assertions: Iterable[Assertion]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for check in assertions for name in check.attributes))


def _flatten(given: Any, name: str | None) -> list[Assertion]:
    if isinstance(given, str):
        if given not in assertion_names():
            raise FixyError(
                f"There is no assertion {given!r}. Built in or installed: {', '.join(assertion_names())}"
            )
        if given in BUILT_IN:
            return [BUILT_IN[given]()]
        return _flatten(load_extension(ASSERTIONS, given), given.replace("-", "_"))
    if isinstance(given, Assertion):
        return [replace(given, name=name or given.name)]
    if callable(given):
        made = given() if given in BUILT_IN.values() else assertion(given, name=name)
        return _flatten(made, name)
    if isinstance(given, Iterable):
        return [check for item in given for check in _flatten(item, None)]
    raise FixyError(f"An assertion must be a name or a function, not {given!r}")
