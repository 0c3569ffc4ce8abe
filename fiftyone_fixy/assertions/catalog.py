"""From names and functions to assertions."""

import marshal
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FunctionType
from typing import Any

from ..errors import FixyError, pass_option
from ..extensions import ASSERTIONS, extension_names, load_extension
from .agreement import sensor_agreement
from .builtin import appear, flicker, multibox
from .hits import Assertion, assertion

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
    """Takes a name, an assertion, a function, or lists of these. None is the built-in ones that apply."""
    assertions = _flatten(usual_names(with_camera) if given is None else given, None)
    if not with_camera and (needy := [a.name for a in assertions if a.needs_camera]):
        raise FixyError(
            f"{needy[0]} needs a camera: ", pass_option("camera_field"), ", or camera to a Monitor"
        )
    return assertions


def attributes_of(assertions: Iterable[Assertion]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for check in assertions for name in check.attributes))


def is_built_in(check: Assertion) -> bool:
    return str(getattr(check.function, "__module__", "")).startswith(f"{__package__}.")


def fingerprint(value: Any) -> str:
    """Changes with an assertion's code and with the values that it closes over, but not with its globals."""
    if isinstance(value, Assertion):
        settings = [each for each in vars(value).values() if each is not value.function]
        return fingerprint(value.function) + repr(settings)
    if not isinstance(value, FunctionType):
        return repr(value)
    held = [_held(cell.cell_contents) for cell in value.__closure__ or ()]
    # Later versions of marshal write the same code in several ways.
    return repr([marshal.dumps(value.__code__, 2), value.__defaults__, value.__kwdefaults__, held])


def _held(value: Any) -> Any:
    return fingerprint(value) if isinstance(value, Assertion) else value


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
