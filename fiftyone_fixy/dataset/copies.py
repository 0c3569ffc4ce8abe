"""A new field that holds an edited copy of another: corrected predictions, or mended labels."""

from collections.abc import Mapping

import fiftyone as fo
from fiftyone.core.odm import create_field

from ..errors import FixyError, Mention
from .fields import declare
from .names import MARK, RunFields
from .reading import Contents
from .reading.layout import FRAMES
from .reading.schema import CORRECTED_MARK
from .records import check_version
from .runs import refresh

VERSION = 2  # version 1 holds only corrections, and does not say so
CORRECTIONS, MENDED_LABELS = "corrections", "mended labels"


class CopiedField:
    """Refuses, on being made, a field that it may not write."""

    def __init__(self, dataset: fo.Dataset, source: str, contents: Contents, name: str, holds: str) -> None:
        self.dataset, self.source, self._holds = refresh(dataset), source, holds
        try:
            self.leaf = RunFields(contents.path(name) if isinstance(name, str) else name).key
        except FixyError:
            rule = "up to 64 of the letters A to Z, digits and underscores, starting with a letter"
            raise FixyError(Mention("out_field", name), f" cannot name a field: use {rule}") from None
        self.name = FRAMES + self.leaf if contents.in_video else name
        self._list_name = contents.list_name
        if (declared := dataset.get_field(source)) is None:
            raise FixyError(f"The field {source!r} has been renamed or deleted")
        inner = declared.get_field(self._list_name).field if self._list_name else declared
        self._attributes = list(inner.fields)
        # Runs' marks describe the labels as they were.
        self.stale = {field.name for field in self._attributes if MARK in (field.info or {})}
        self.exists = self._check()

    def _check(self) -> bool:
        if (existing := self.dataset.get_field(self.name)) is None:
            return False
        mark, named = (existing.info or {}).get(CORRECTED_MARK), Mention("out_field", self.name)
        if not isinstance(mark, dict) or mark.get("name") != self.leaf or self.name == self.source:
            raise FixyError(named, " is a field of your own. Choose a new name")
        check_version("corrected field", mark.get("version"), VERSION)
        holds, source = mark.get("holds", CORRECTIONS), mark.get("source")
        if (holds, source) != (self._holds, self.source):
            raise FixyError(named, f" holds {holds} of {source!r}. Choose a new name")
        if existing.read_only:
            raise FixyError(named, " is read-only. Choose a new name")
        return True

    def declare(self, own_attributes: Mapping[str, str]) -> None:
        """With the source's attributes, and these texts with their descriptions."""
        mark = {"version": VERSION, "name": self.leaf, "source": self.source, "holds": self._holds}
        field = create_field(
            self.leaf,
            fo.EmbeddedDocumentField,
            embedded_doc_type=self.dataset.get_field(self.source).document_type,
            description=f"{self._holds.capitalize()} of {self.source}",
            info={CORRECTED_MARK: mark},
        )
        declare(self.dataset, {self.name: field})
        root = f"{self.name}.{self._list_name}" if self._list_name else self.name
        kept = [each.copy() for each in self._attributes if each.name not in self.stale]
        own = [create_field(n, fo.StringField, description=text) for n, text in own_attributes.items()]
        for attribute in kept:
            attribute.read_only = False
        declare(self.dataset, {f"{root}.{each.name}": each for each in (*kept, *own)})

    def finish(self) -> None:
        self.dataset._reload_docs(hard=True)
