"""`fixy guideline`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..aside import write_text
from ..errors import FixyError
from ..options import FitOptions
from .auditing import check_folders
from .datasets import load_samples
from .options import Dataset, View, Where, given, with_flags

_UNUSED = [name for name, each in FitOptions.described().items() if each.group == "reporting"]


@with_flags(FitOptions, without=["pred_field", *_UNUSED])
def guideline(
    dataset: Dataset,
    output: Annotated[
        Path | None, Option(dir_okay=False, help="Write this file instead of printing.")
    ] = None,
    view: View = None,
    where: Where = None,
    **flags: Any,
) -> None:
    """Draft the labelling rules, as YAML, from labels that you trust."""
    check_folders(output)
    if output and output.exists():
        raise FixyError(f"{output} exists, and may hold your edits. Choose another name")
    samples = load_samples(dataset, view, where)

    from ..run.guidelines import draft_guideline
    from ..run.options import guess_fields

    answers = guess_fields(samples, given(flags)) | given(flags)
    options = FitOptions.from_text(answers | {"pred_field": []})
    text = draft_guideline(samples, **options.model_dump(include=answers.keys() - {"pred_field"}))
    if output:
        write_text(output, text)
    else:
        sys.stdout.write(text)
