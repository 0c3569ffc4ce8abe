"""An episode's annotation.json: objects with a class and tags, and their figures in each frame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ..axes import Axes, geometry_values
from ..json_files import Json, read_json, reading, text
from ..recording import distinct, stored_attributes

CUBOID = "cuboid_3d"
AXES = Axes("xyz", y_forward=True)  # about the fixed axes, as the converters in Supervisely's SDK have it


def load_annotation(path: Path) -> Json:
    content = read_json(path)
    with reading(path):
        # The API gives a list that holds the one episode.
        annotation: Json = content[0] if isinstance(content, list) and len(content) == 1 else content
        if not (isinstance(annotation["objects"], list) and isinstance(annotation["frames"], list)):
            raise ValueError("'objects' and 'frames' should be lists")
    return annotation


def object_id(record: Json, of_figure: bool = False) -> str:
    """A download has keys, and the API's answer has only numbers."""
    key, number = ("objectKey", "objectId") if of_figure else ("key", "id")
    return str(record[key if key in record or number not in record else number])


def owned_by(figure: Json, owner: Json) -> None:
    figure.pop("objectId", None)
    figure |= {"objectKey": owner["key"]} if "key" in owner else {"objectId": owner["id"]}


def cuboid_figures(frame: Json) -> Iterator[tuple[str, Json]]:
    """Each with an id that is unique in the frame."""
    figures = [figure for figure in frame.get("figures") or () if figure["geometryType"] == CUBOID]
    keys = distinct(str(figure.get("key") or figure.get("id") or "figure") for figure in figures)
    return zip(keys, figures, strict=True)


def read_figures(annotation: Json, path: Path, human: bool) -> pd.DataFrame:
    """A row for each cuboid, with its frame's number as `frame`."""
    with reading(path):
        objects = {object_id(record): record for record in annotation["objects"]}
    rows, geometry = [], []
    for position, frame in enumerate(annotation["frames"]):
        with reading(f"{path}, entry {position + 1} of 'frames'"):
            number, figures = int(frame["index"]), list(cuboid_figures(frame))
        for key, figure in figures:
            with reading(f"{path}, frame {number}, figure {key}"):
                if (track := object_id(figure, of_figure=True)) not in objects:
                    raise ValueError(f"its object {track} is not in 'objects'")
                owner = objects[track]
                geometry.append(geometry_values(figure["geometry"], "dimensions"))
                row = {"labeller": figure.get("labelerLogin") or owner.get("labelerLogin")} if human else {}
                row |= tag_values(owner, figure, number, human)
                label = text(owner["classTitle"], "its object's classTitle")
                rows.append(row | {"frame": number, "label": label, "original_id": track, "source_id": key})
    if not rows:
        return pd.DataFrame({"frame": []})
    return pd.DataFrame(rows, dtype=object).assign(**AXES.columns(np.array(geometry)))


def tag_values(owner: Json, figure: Json, frame: int | None, human: bool) -> Json:
    return stored_attributes(given_tags(owner, figure, frame), human, "supervisely")


def given_tags(owner: Json, figure: Json, frame: int | None) -> Json:
    """A tag without a value is True. One with a range holds in those frames only."""
    attributes: Json = {}
    for given in (*(owner.get("tags") or ()), *(figure.get("tags") or ())):
        tag: Json = {"name": given} if isinstance(given, str) else given
        span = tag.get("frameRange")
        if frame is None or not span or span[0] <= frame <= span[1]:
            attributes[text(tag["name"], "a tag's name")] = True if tag.get("value") is None else tag["value"]
    return attributes
