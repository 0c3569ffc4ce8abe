"""How a scene's labels differ from the files that they came from. Without those, all are additions."""

import uuid
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any

from ..dataset.cuboids import Cuboid, cuboids_of
from ..dataset.labels_out import LabelledFrame, LabelledScene
from ..dataset.source_copy import SourceCopy

_ROUNDING = 1e-9  # metres or radians
_content = attrgetter("label", "centre", "size", "angles", "track", "confidence", "attributes")

Place = tuple[int, str]  # a frame's number and a box's source_id
Imported = dict[int, list[Cuboid]]  # by frame number


def imported_boxes(source: SourceCopy) -> Imported:
    read = iter(cuboids_of(list(chain.from_iterable(source.boxes.values()))))
    return {frame: list(filter(None, islice(read, len(boxes)))) for frame, boxes in source.boxes.items()}


@dataclass(frozen=True)
class SceneEdits:
    scene: LabelledScene
    source: SourceCopy | None
    before: dict[Place, Cuboid]  # as imported
    after: dict[Place, Cuboid]  # those of them that are still there, as they are now
    added: list[tuple[LabelledFrame, Cuboid]]

    @classmethod
    def of(cls, scene: LabelledScene, source: SourceCopy | None, imported: Imported) -> "SceneEdits":
        before = {(n, box.source_id or ""): box for n, boxes in imported.items() if source for box in boxes}
        after, added = {}, []
        for frame in scene.frames:
            for box in frame.boxes or ():
                # A box that was copied in the App has its original's id, and comes after it.
                if (place := (frame.number, box.source_id or "")) in before and place not in after:
                    after[place] = box
                else:
                    added.append((frame, box))
        return cls(scene, source, before, after, added)

    @property
    def boxes(self) -> Iterator[tuple[LabelledFrame, Cuboid]]:
        return ((frame, box) for frame in self.scene.frames for box in frame.boxes or ())

    def is_changed(self, place: Place) -> bool:
        return differ(self.before[place], self.after[place])

    def is_reshaped(self, place: Place) -> bool:
        return self.before[place].shape != self.after[place].shape

    def nearest_imported(self, frame: int, box: Cuboid, within: float = float("inf")) -> Cuboid | None:
        """The imported box of this one's track that is nearest to a frame, `within` so many frames."""
        track = self._imported_tracks.get(box.track, [])
        at = bisect(track, frame, key=itemgetter(0))
        near = [(abs(number - frame), other) for number, other in track[max(at - 1, 0) : at + 1]]
        apart, nearest = min(near, key=itemgetter(0), default=(0, None))
        return nearest if apart <= within else None

    @cached_property
    def _imported_tracks(self) -> dict[Hashable, list[tuple[int, Cuboid]]]:
        tracks = defaultdict(list)
        for (number, _), box in self.after.items():
            if box.track is not None:
                tracks[box.track].append((number, box))
        return tracks

    def new_id(self, *parts: object) -> uuid.UUID:
        """The same in every export of this scene, and in no other scene."""
        return uuid.uuid5(uuid.NAMESPACE_OID, repr((self.scene.name, *parts)))

    def object_ids(
        self, adopt: Callable[[str], str | None], invent: Callable[[uuid.UUID], str], one_class: bool = True
    ) -> dict[Cuboid, str]:
        """Each box's object in the export. An imported track keeps its id.

        Any other has its own id where the format can `adopt` that, and else one that it `invent`s. With
        `one_class`, the boxes of a track that differ from its commonest class are another object.
        """
        # With none of the imported boxes left, this is another field, whose tracks are numbered apart.
        imported = (
            {b.track: b.original_id or str(b.track) for b in self.before.values()} if self.after else {}
        )
        members: dict[tuple[Hashable, str], list[Cuboid]] = defaultdict(list)
        for position, (_, box) in enumerate(self.boxes):
            track = ("alone", position) if box.track is None else box.track
            members[track, box.label if one_class else ""].append(box)
        ids: dict[Cuboid, str] = {}
        taken, named = set(imported.values()), set()
        for (track, label), boxes in sorted(members.items(), key=lambda item: -len(item[1])):
            name = None
            if boxes[0].track is not None and track not in named:
                named.add(track)
                # Boxes that were added to a track have its number, but not the source's id for it.
                uses = Counter(box.original_id for box in boxes if box.original_id)
                adopted = None if self.source else adopt(max(uses, key=uses.__getitem__, default=str(track)))
                name = imported.get(track) or (None if adopted in taken else adopted)
            taken.add(name := name or invent(self.new_id("object", track, label)))
            ids |= dict.fromkeys(boxes, name)
        return ids


def differ(old: Cuboid, new: Cuboid) -> bool:
    return bool(_content(old) != _content(new))


def attributes_of(box: Cuboid) -> dict[str, Any]:
    """With its confidence."""
    return {**box.attributes, **({} if box.confidence is None else {"confidence": box.confidence})}


def changed_attributes(old: Cuboid | None, new: Cuboid) -> dict[str, Any]:
    """The new values, with None for one that is gone."""
    if old is None:
        return attributes_of(new)
    was, now = attributes_of(old), attributes_of(new)
    return {name: now.get(name) for name in was | now if was.get(name) != now.get(name)}


def unless_close(old: list[Any], new: Any) -> list[Any]:
    """The new numbers, but each old one where they differ only by the rounding of a transform."""
    return [
        was if abs(float(was) - now) < _ROUNDING else float(now) for was, now in zip(old, new, strict=True)
    ]
