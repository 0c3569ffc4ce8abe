"""The options and jobs that the library's messages name, in a form's own words."""

from collections.abc import Iterator, Mapping

from fiftyone.operators import types

from ..errors import Job, Mention, Spelling
from ..options import AuditOptions


def spelling_of(inputs: types.Object, jobs: Mapping[str, str]) -> Spelling:
    """For example, "pass pred_field=None" becomes "leave “Predictions” empty". `jobs` are operators."""
    properties, options = dict(_labelled(inputs)), AuditOptions.described()

    def spell(part: Mention | Job) -> str | None:
        if isinstance(part, Job):
            return f"“{jobs[part.name]}”" if part.name in jobs else None
        if (own := properties.get(part.name)) is not None:
            choices = {str(choice.value): choice.label for choice in getattr(own.view, "choices", ())}
            return _setting(part, own.view.label, choices)
        if (option := options.get(part.name)) is not None:
            return _setting(part, option.title, option.choices)
        return None

    return spell


def _setting(mention: Mention, title: str, choices: Mapping[str, str]) -> str:
    label, value, asks = f"“{title}”", mention.value, mention.asks
    if value is ...:
        return f"set {label}" if asks else label
    if value is None or value in ([], ()):
        return f"leave {label} empty" if asks else f"{label} empty"
    if isinstance(value, bool) and not choices:
        return f"{'tick' if value else 'untick'} {label}" if asks else label
    text = str(value).lower() if isinstance(value, bool) else str(value)
    shown = f"“{choices.get(text, text)}”"
    return f"set {label} to {shown}" if asks else f"{label} set to {shown}"


def _labelled(inputs: types.Object) -> Iterator[tuple[str, types.Property]]:
    for name, each in inputs.properties.items():
        if isinstance(each.type, types.Object):
            yield from _labelled(each.type)
        elif each.view is not None and each.view.label:
            yield name, each
