"""`fixy mend`."""

from typing import Annotated, Any

from typer import Argument

from ..options import MendOptions
from .datasets import load_samples
from .options import Dataset, View, Where, given, with_flags
from .terminal import say, take_steps


@with_flags(MendOptions)
def mend(
    dataset: Dataset,
    out_field: Annotated[str, Argument(help=MendOptions.described()["out_field"].help)] = "mended",
    view: View = None,
    where: Where = None,
    **flags: Any,
) -> None:
    """Write an audit's labels to a new field, with the likely mistakes mended."""
    options = MendOptions.from_text(given(flags) | {"out_field": out_field})
    samples = load_samples(dataset, view, where)

    from ..review.mending import Mending

    say(take_steps(lambda: Mending(samples, **dict(options))))
