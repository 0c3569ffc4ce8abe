"""The formats by name. Each one's import function and command follow from its reader's signature."""

import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from .arguments import Help
from .edits import SceneEdits
from .output import Output
from .paths import PathLike
from .recording import Recording

logger = logging.getLogger(__name__)


class Reader(Protocol):
    """A delivery's recordings, one at a time. It may have an `info` for the dataset."""

    @property
    def names(self) -> list[str]: ...

    def __iter__(self) -> Iterator[Recording]: ...


@dataclass(frozen=True)
class LabelFormat:
    name: str
    read: Callable[..., Reader]  # takes the source, then keywords that are annotated with their Help
    write: Callable[[Iterable[SceneEdits], Output], None] | None = None
    file_suffixes: tuple[str, ...] = ()  # of paths that stand for its one file, not for a folder
    aliases: tuple[str, ...] = ()  # further names for its commands
    holds_marks: bool = False  # it writes and reads any text attribute, so findings can travel in it
    keeps_world: bool = False  # boxes that are stored in world coordinates reach its writer so
    point_count: str | None = None  # the attribute that its writer needs on every new box

    @property
    def signature(self) -> inspect.Signature:
        """Of its import function."""
        source, *options = inspect.signature(self.read).parameters.values()
        name, *storing = inspect.signature(_storing).parameters.values()
        return inspect.Signature([source, name, *options, *storing])

    @property
    def helps(self) -> dict[str, Help]:
        """By the name of each of those arguments."""
        return {name: each.annotation.__metadata__[0] for name, each in self.signature.parameters.items()}

    def from_text(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        """The importer's arguments, from a command's or a form's answers. Those that repeat are lists."""
        arguments, helps = {}, self.helps
        for name, value in answers.items():
            if value is not None and value not in ("", [], ()):
                arguments[name] = helps[name].parsed(name, value) if name in helps else value
        return arguments

    def run_import(self, *args: Any, labels_only: bool = False, **kwargs: Any) -> Any:
        from ..dataset.ingest import Drive, check_name, ingest_scenes  # readers work without FiftyOne

        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        storing = {name: bound.arguments.pop(name) for name in inspect.signature(_storing).parameters}
        check_name(storing["name"], storing["overwrite"], storing["force"])  # before minutes of reading
        reader = self.read(**bound.arguments)
        drives = (
            Drive(r.scene, r.sample_fields, r.clouds_in_place, r.kept, labels_only=labels_only)
            for r in _reported(reader)
        )
        return ingest_scenes(drives, count=len(reader.names), info=getattr(reader, "info", None), **storing)


FORMATS: dict[str, LabelFormat] = {}


def register(format: LabelFormat) -> Callable[..., Any]:
    """Adds a format to `export_labels` and the command line, and returns its import function."""
    FORMATS[format.name] = format

    def importer(*args: Any, **kwargs: Any) -> Any:
        return format.run_import(*args, **kwargs)

    described = [f"    {name}: {each.text}" for name, each in format.helps.items()]
    importer.__name__ = importer.__qualname__ = f"import_{format.name}"
    importer.__doc__ = "\n".join([f"Makes a dataset. {inspect.getdoc(format.read)}\n\nArgs:", *described])
    importer.__signature__ = format.signature  # type: ignore[attr-defined]
    return importer


def _storing(
    name: Annotated[str, Help("A name for the new dataset.")],
    *,
    overwrite: Annotated[
        bool, Help("Replace a dataset of that name, once the new one is whole.", bool)
    ] = False,
    force: Annotated[bool, Help("With overwrite: also drop its verdicts, fixes and edits.", bool)] = False,
    media_dir: Annotated[PathLike | None, Help("Where to write the 3D scenes and points.")] = None,
    progress: Annotated[Any, Help("True, False or a callback, as in FiftyOne.", None)] = None,
) -> None:
    """The arguments that every import function has."""


def _reported(reader: Reader) -> Iterator[Recording]:
    """Passes the recordings on, and then names the fields that cover none of their frames."""
    covers: dict[str, bool] = {}
    for recording in reader:
        for name, field in recording.fields.items():
            covers[name] = covers.get(name, False) or bool(field.known.any())
        yield recording
    if empty := [name for name, covered in covers.items() if not covered]:
        logger.warning("The imported scenes have nothing for %s", " or ".join(empty))
