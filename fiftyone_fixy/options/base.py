"""What an option declares, and how a model of options is checked and turned to and from text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import Self

from ..errors import FixyError, Mention

Group = Literal["fields", "reading", "reporting", "running", "python"]  # the last is for no form or command


@dataclass(frozen=True)
class Described:
    """An option as a form or a command shows it."""

    group: Group
    title: str
    help: str
    default: Any
    type: Any = None  # what a form or command collects: str, int, float, bool or list, which is of text
    choices: Mapping[str, str] = field(default_factory=dict)  # the label of each value
    offers: str | None = None  # the dataset's own choices: "boxes", "scene", "time", "pose" or "slices"
    empty: str = ""  # what leaving it empty means
    expects: str = ""  # ends the sentence "It must be"
    flag: str = ""  # where it is not the name with hyphens; "--on/--off" for a switch
    metavar: str | None = None
    carries_over: bool = False  # from the earlier run under the key, in a command that leaves it out
    parse: Callable[[Any], Any] | None = None  # from text; other values must pass through
    unparse: Callable[[Any], Any] | None = None  # from the stored value, to text


def option(default: Any, group: Group, title: str, help: str, **more: Any) -> Any:
    """A field of an `Options` model. `more` holds pydantic's bounds, and any other part of `Described`."""
    bounds = {name: more.pop(name) for name in ("gt", "ge", "le") if name in more}
    declared = Field(default, title=title, description=help, **bounds)
    declared.metadata.append(Described(group, title, help, default, **more))
    return declared


class Options(BaseModel):
    """Refuses bad values with a `FixyError`. `dict(options)` gives them as keywords."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise self._refusal(error.errors()[0], values) from None

    @classmethod
    def described(cls) -> dict[str, Described]:
        options = {}
        for name, declared in cls.model_fields.items():
            own = next(item for item in declared.metadata if isinstance(item, Described))
            flag = own.flag or f"--{name.replace('_', '-')}"
            options[name] = replace(own, type=own.type or _collected(declared.annotation), flag=flag)
        return options

    @classmethod
    def from_text(cls, answers: Mapping[str, Any]) -> Self:
        """From a form or a command, where empty means none. Values in Python's own form pass through."""
        options, values = cls.described(), dict(answers)
        for name in values.keys() & options.keys():
            if isinstance(value := values[name], list):
                value = [item for item in value if not isinstance(item, str) or item]
            if value is not None and not (isinstance(value, str | list) and not value):
                values[name] = parse(value) if (parse := options[name].parse) else value
            elif NoneType in get_args(cls.model_fields[name].annotation):
                values[name] = None
            elif options[name].type is list:
                values[name] = ()
            else:
                del values[name]
        return cls(**values)

    @classmethod
    def as_text(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Stored values as a form or a command has them."""
        return {
            name: own.unparse(stored[name]) if own.unparse and stored[name] is not None else stored[name]
            for name, own in cls.described().items()
            if name in stored and own.group != "python"
        }

    @classmethod
    def _refusal(cls, error: Mapping[str, Any], values: Mapping[str, Any]) -> FixyError:
        if isinstance(cause := error.get("ctx", {}).get("error"), FixyError):
            return cause
        name, options = error["loc"][0], cls.described()
        if name not in options:
            close = get_close_matches(name, options, n=1)
            return FixyError(f"There is no option {name!r}", *(f". Did you mean {n!r}?" for n in close))
        own = options[name]
        choices = own.choices and f"{'any' if own.type is list else 'one'} of {tuple(own.choices)}"
        expected = own.expects or choices or _USUALLY_EXPECTED[own.type]
        return FixyError(Mention(name), f" must be {expected}, not {values[name]!r:.200}")


_USUALLY_EXPECTED = {
    str: "a name",
    list: "one name or several",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
}


def _collected(annotation: Any) -> type:
    origin = get_origin(annotation)
    if origin in (Union, UnionType, Annotated):
        return _collected(get_args(annotation)[0])
    return list if origin in (tuple, dict) else annotation if annotation in (int, float, bool) else str
