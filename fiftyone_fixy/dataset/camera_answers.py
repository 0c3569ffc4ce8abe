"""The field in which a camera model's detections stay on the pictures, for any later audit to use."""

import re
from hashlib import blake2b

import fiftyone as fo

from ..errors import FixyError, Mention

MARK = "fixy_camera_model"  # the entry in the field's `info`
VERSION = 1


class CameraAnswers:
    def __init__(self, dataset: fo.Dataset, model_name: str) -> None:
        self._dataset, self._name = dataset, model_name
        words = re.findall(r"[a-z0-9]+", model_name.rstrip("/").rpartition("/")[2].lower())
        # Models of one name by two makers, or in two folders, get a field each.
        self.field = "_".join(["camera", *words, blake2b(model_name.encode(), digest_size=2).hexdigest()])
        if self.declared and self._mark().get("model") != model_name:
            raise FixyError(
                Mention("camera_model", model_name),
                f" would keep its detections in {self.field!r}, which holds something else. Rename that.",
            )
        if self.declared and self._mark()["version"] > VERSION:
            raise FixyError(f"The field {self.field!r} is from a newer release. Upgrade fiftyone-fixy.")

    @property
    def declared(self) -> bool:
        return self._dataset.has_sample_field(self.field)

    def add(self, camera: str, path: str, detections: fo.Detections) -> None:
        if not self.declared:
            self._dataset.add_sample_field(
                self.field,
                fo.EmbeddedDocumentField,
                embedded_doc_type=fo.Detections,
                description=f"What {self._name} detects, on the pictures that an audit asked about",
                info={MARK: {"version": VERSION, "model": self._name, "leading": {}}},
            )
        pictures = self._dataset.select_group_slices(camera).match({"filepath": path})
        pictures.set_values(self.field, [detections.copy() for _ in range(len(pictures))])

    def leading(self, key: str) -> str | None:
        """A digest of the leading findings under this key, as they were once their pictures were seen."""
        return self._mark()["leading"].get(key) if self.declared else None

    def keep_leading(self, key: str, digest: str) -> None:
        if self.declared:
            field, mark = self._dataset.get_field(self.field), self._mark()
            field.info = {**field.info, MARK: {**mark, "leading": {**mark["leading"], key: digest}}}
            field.save()

    def _mark(self) -> dict:
        return (self._dataset.get_field(self.field).info or {}).get(MARK, {})
