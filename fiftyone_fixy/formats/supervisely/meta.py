"""A project's meta.json: its classes and tags, which gains those that an edit needs."""

import json
import zlib
from collections.abc import Callable
from typing import Any

from ..json_files import Json
from ..recording import attribute_name
from .annotation import CUBOID

META, KEY_IDS = "meta.json", "key_id_map.json"
_NO_VALUE, _NUMBER, _TEXT, _CHOICE = "none", "any_number", "any_string", "oneof_string"


class ProjectMeta:
    def __init__(self, project_type: str) -> None:
        self.content: Json = {"classes": [], "tags": [], "projectType": project_type}
        self._classes: set[str] = set()

    def merge(self, other: Json) -> None:
        for key, name in (("classes", "title"), ("tags", "name")):
            known = {entry[name] for entry in self.content[key]}
            self.content[key] += [entry for entry in other.get(key) or () if entry[name] not in known]
        self.content = other | self.content

    def declare_class(self, title: str) -> None:
        if title not in self._classes:
            self._classes.add(title)
            self.merge({"classes": [{"title": title, "shape": CUBOID, "color": _colour(title)}]})

    def tag(self, name: str, value: Any, to_text: Callable[[Any], str] | None = None) -> Json:
        """For an attribute. A flag is a tag without a value, unless new tags are all made `to_text`."""
        kind = _NO_VALUE if value is True else _NUMBER if isinstance(value, int | float) else _TEXT
        for known in self.content["tags"]:
            if name in (known["name"], attribute_name(known["name"], "supervisely")):
                if known["value_type"] in (_TEXT, _CHOICE):
                    text = (to_text or _plain_text)(value)
                    if known["value_type"] == _CHOICE and text not in known["values"]:
                        known["values"].append(text)
                    return {"name": known["name"], "value": text}
                if known["value_type"] != kind:
                    return self.tag(f"{name}_{kind}", value, to_text)
                return {"name": known["name"]} | ({"value": value} if kind == _NUMBER else {})
        self.content["tags"].append(
            {"name": name, "value_type": _TEXT if to_text else kind, "color": _colour(name)}
        )
        return self.tag(name, value, to_text)


def _plain_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, list | bool) else str(value)


def _colour(name: str) -> str:
    return f"#{zlib.crc32(name.encode()) % 2**24:06X}"
