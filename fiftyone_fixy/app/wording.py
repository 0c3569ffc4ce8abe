"""Puts the library's messages, which name Python's arguments, into a form's own words."""

import re
from collections.abc import Iterator

from fiftyone.operators import types

_JOBS = {
    "compute_fixy": "“Fixy: find mistakes”",
    "run_assertions": "“Fixy: run assertions”",
    "delete_results": "“Fixy: delete results”",
}
_DETERMINERS = ("the", "another")
_VALUE = r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|[\w-]+(?:\.\d+)?)"""
# Quoted text is matched only to be left alone: it is the user's, and may look like an argument.
_MENTION = re.compile(
    rf"""(?<!\w)(?:"[^"]*"|'[^']*')|“[^”]*”"""
    r"|(?:\b(?P<verb>[Pp]ass|[Cc]all|with|(?<=, )or(?= \w+=)) (?:an? )?)?"
    rf"""`?\b(?P<name>[a-z][a-z_]*)\b(?:=(?P<value>{_VALUE}))?`?"""
)


def in_form_words(message: str, inputs: types.Object) -> str:
    """For example, `Pass pred_field=None` becomes `Leave “Predictions” empty`."""
    properties = dict(_labelled(inputs))

    def reword(match: re.Match[str]) -> str:
        verb, name, value = match.group("verb", "name", "value")
        asks = verb not in (None, "with")
        lead = f"{verb} " if verb in ("with", "or") else ""
        if name in _JOBS:
            words = f"{'run ' if asks else lead}{_JOBS[name]}"
        elif name in properties and (asks or value or "_" in name or name == "fps"):  # else a plain word
            words = lead + _setting(properties[name], value, asks)
        elif verb in ("Pass", "pass") and name in _DETERMINERS:
            words = "choose" + match[0].removeprefix(verb)
        else:
            return match[0]
        return words[0].upper() + words[1:] if match[0][0].isupper() else words

    return _MENTION.sub(reword, message)


def _setting(input: types.Property, value: str | None, asks: bool) -> str:
    label = f"“{input.view.label}”"
    if value is None:
        return f"set {label}" if asks else label
    if value in ("None", "[]"):
        return f"leave {label} empty" if asks else f"{label} empty"
    if value in ("True", "False") and isinstance(input.type, types.Boolean):
        return f"{'tick' if value == 'True' else 'untick'} {label}" if asks else label
    choices = {str(choice.value).lower(): choice.label for choice in getattr(input.view, "choices", ())}
    shown = f"“{choices[plain]}”" if (plain := value.strip("'\"").lower()) in choices else value
    return f"set {label} to {shown}" if asks else f"{label} set to {shown}"


def _labelled(inputs: types.Object) -> Iterator[tuple[str, types.Property]]:
    for name, each in inputs.properties.items():
        if isinstance(each.type, types.Object):
            yield from _labelled(each.type)
        elif each.view is not None and each.view.label:
            yield name, each
