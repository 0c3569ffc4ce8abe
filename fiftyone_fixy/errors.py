"""The one error that users are meant to read, and messages that each interface words in its own spelling."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from typing_extensions import Self


@dataclass(frozen=True)
class Mention:
    """An option that a message names: `fps` in Python, `--fps` in a command, a label in a form."""

    name: str
    value: Any = ...  # the ellipsis where the message names no value
    asks: bool = False  # tells the user to set it

    def __str__(self) -> str:
        return f"{'pass ' * self.asks}{self.name}{'' if self.value is ... else f'={self.value!r}'}"


@dataclass(frozen=True)
class Job:
    """A public function that a message names, which is a command or an operator elsewhere."""

    name: str

    def __str__(self) -> str:
        return self.name


Part = str | Mention | Job
Spelling = Callable[[Mention | Job], str | None]  # None keeps Python's


def pass_option(name: str, value: Any = ...) -> Mention:
    """Reads "pass fps=10" in Python, with a capital where it opens a sentence."""
    return Mention(name, value, asks=True)


class Message(str):
    """Text in Python's spelling, which remembers the options and jobs that it names."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        flat = tuple(inner for part in parts for inner in getattr(part, "parts", [part]))
        message = super().__new__(cls, _spelled(flat, str))
        message.parts = flat
        return message

    @classmethod
    def joined(cls, separator: str, parts: Iterable[Part]) -> Self:
        return cls(*[piece for part in parts for piece in (separator, part)][1:])


class FixyError(ValueError):
    """Something about the input is wrong. The message names the cause and what settles it.

    `FixyError("There are two clocks. ", pass_option("time_field"), " to choose one")`
    """

    def __init__(self, *parts: Part) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)


def worded(text: object, spelling: Spelling) -> str:
    """A `Message`, or anything with one as its `message`, in an interface's spelling. The rest is as is."""
    message = getattr(text, "message", text)
    return _spelled(message.parts, spelling) if isinstance(message, Message) else str(text)


def _spelled(parts: Iterable[Part], spelling: Spelling) -> str:
    text = ""
    for part in parts:
        words = (spelling(part) if isinstance(part, Mention | Job) else None) or str(part)
        opens = isinstance(part, Mention) and part.asks and (not text or text.endswith((". ", "\n- ")))
        text += words[0].upper() + words[1:] if opens else words
    return text
