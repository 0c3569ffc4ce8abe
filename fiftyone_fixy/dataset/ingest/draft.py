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
from pymongo import UpdateOne

from ...errors import FixyError
from .replacing import check_name

_PREFIX = f"fixy-draft-{zlib.crc32(socket.gethostname().encode()):08x}-"  # then the process id
_REPLACED, _FORMER_NAME = "-replaced", "fixy_former_name"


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
        check_name(name, self.overwrite, self.force)
        self.marker.unlink()
        collection = f"samples.{draft._doc.id}"
        draft._sample_collection.rename(collection)
        replaced = fo.load_dataset(name) if fo.dataset_exists(name) else None
        listed = _named(name) | {"sample_collection_name": collection, "persistent": self.name is not None}
        renames = [UpdateOne({"_id": draft._doc.id}, {"$set": listed})]
        if replaced is not None:
            retired = _named(f"{draft.name}{_REPLACED}") | {f"info.{_FORMER_NAME}": name}
            renames.insert(0, UpdateOne({"_id": replaced._doc.id}, {"$set": retired}))
        # One command, which the server finishes even if this process dies.
        foo.get_db_conn().datasets.bulk_write(renames, ordered=True)
        if replaced is not None:
            replaced.delete()
        return fo.load_dataset(name)


@contextmanager
def all_or_nothing(
    name: str | None, overwrite: bool, force: bool, media_dir: str | Path | None
) -> Iterator[DatasetDraft]:
    parent = Path(media_dir or Path(fo.config.default_dataset_dir, "fixy")).expanduser().resolve()
    _clear_abandoned(parent)
    check_name(name, overwrite, force=True)  # `publish` looks for people's work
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

    datasets = foo.get_db_conn().datasets
    drafts = {
        doc["name"]: doc for doc in datasets.find({"name": {"$regex": f"^{_PREFIX}"}}, ["name", "info"])
    }
    for name in sorted(filter(abandoned, drafts), reverse=True):  # a replaced dataset before its draft
        former = drafts[name].get("info", {}).get(_FORMER_NAME)
        if not (former and name.removesuffix(_REPLACED) in drafts):
            _delete(fo.load_dataset(name))
        elif not fo.dataset_exists(former):  # the server stopped between the two renames
            back = {"$set": _named(former), "$unset": {f"info.{_FORMER_NAME}": True}}
            datasets.update_one({"name": name}, back)
    for marker in list(media_dir.glob(f"*/{_PREFIX}*")):
        if abandoned(marker.name):
            shutil.rmtree(marker.parent, ignore_errors=True)


def _named(name: str) -> dict[str, str]:
    return {"name": name, "slug": fou.to_slug(name)}


def _delete(draft: fo.Dataset) -> None:
    foo.get_db_conn().drop_collection(f"samples.{draft._doc.id}")  # where publishing had begun
    draft.delete()
