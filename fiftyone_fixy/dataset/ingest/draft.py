"""A dataset in the making. Nobody sees it until it is whole, even if its process is killed."""

import re
import shutil
import socket
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import fiftyone as fo
import fiftyone.core.odm as foo
import fiftyone.core.utils as fou
import psutil

from ...errors import FixyError
from .replacing import check_name

_PREFIX = f"fixy-draft-{zlib.crc32(socket.gethostname().encode()):08x}-"  # then the process id


@dataclass(frozen=True)
class DatasetDraft:
    dataset: fo.Dataset
    folder: Path  # for its media
    name: str | None
    overwrite: bool
    force: bool

    @property
    def marker(self) -> Path:
        """Is in the folder for as long as no dataset needs the media."""
        return self.folder / self.dataset.name

    def publish(self) -> fo.Dataset:
        """Gives the dataset its name, in place of any that has it."""
        name, draft = self.name or self.folder.name, self.dataset
        check_name(name, self.overwrite, self.force)  # people may have worked on it meanwhile
        self.marker.unlink()
        collection = f"samples.{draft._doc.id}"
        draft._sample_collection.rename(collection)
        replaced = fo.load_dataset(name) if fo.dataset_exists(name) else None
        if replaced is not None:
            replaced.name = f"{draft.name}-replaced"
        listed = {"name": name, "slug": fou.to_slug(name), "sample_collection_name": collection}
        foo.get_db_conn().datasets.update_one(
            {"_id": draft._doc.id}, {"$set": listed | {"persistent": self.name is not None}}
        )
        if replaced is not None:
            replaced.delete()
        return fo.load_dataset(name)


@contextmanager
def all_or_nothing(
    name: str | None, overwrite: bool, force: bool, media_dir: str | Path | None
) -> Iterator[DatasetDraft]:
    check_name(name, overwrite, force)
    parent = Path(media_dir or Path(fo.config.default_dataset_dir, "fixy")).expanduser().resolve()
    _clear_abandoned(parent)
    unique = uuid.uuid4().hex[:8]
    # FiftyOne leaves the datasets behind its patches views out of every list.
    dataset = fo.Dataset(f"{_PREFIX}{psutil.Process().pid}-{unique}", _patches=True)
    folder = parent / f"{fou.to_slug(name or 'scenes')[:60]}-{unique}"
    draft = DatasetDraft(dataset, folder, name, overwrite, force)
    try:
        folder.mkdir(parents=True)
        draft.marker.touch()
        yield draft
    except BaseException as error:
        if fo.dataset_exists(dataset.name):  # so it was not published
            shutil.rmtree(folder, ignore_errors=True)
            _delete(dataset)
        if isinstance(error, OSError):
            raise FixyError(f"Nothing was imported: {error}") from error
        raise


def _clear_abandoned(media_dir: Path) -> None:
    """Frees the room that killed imports of this machine took."""

    def abandoned(name: str) -> bool:
        owner = re.match(rf"{_PREFIX}(\d+)-", name)
        return owner is not None and not psutil.pid_exists(int(owner[1]))

    names = foo.get_db_conn().datasets.distinct("name", {"name": {"$regex": f"^{_PREFIX}"}})
    for name in filter(abandoned, names):
        _delete(fo.load_dataset(name))
    for marker in list(media_dir.glob(f"*/{_PREFIX}*")):
        if abandoned(marker.name):
            shutil.rmtree(marker.parent, ignore_errors=True)


def _delete(draft: fo.Dataset) -> None:
    foo.get_db_conn().drop_collection(f"samples.{draft._doc.id}")  # where publishing had begun
    draft.delete()
