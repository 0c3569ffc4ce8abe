"""What a run's fields are called."""

import re
from dataclasses import dataclass

from ..errors import FixyError

MARK = "fixy"  # the entry in a field's `info` that tells our fields from the user's
MEND_ISSUE, MEND_REASON = "mend_issue", "mend_reason"  # on the boxes that mending added or changed

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


class _Prefixed:
    """The key, then the name of this attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, names: "RunFields", owner: type) -> str:
        return f"{names.key}_{self._name}"


@dataclass(frozen=True)
class RunFields:
    """The names that a key gives. docs/auditing.md says what each holds."""

    key: str

    score = _Prefixed()
    track = _Prefixed()
    issue = _Prefixed()
    reason = _Prefixed()
    issues = _Prefixed()
    tracks = _Prefixed()
    findings = _Prefixed()
    queue_score = _Prefixed()
    proposals = _Prefixed()
    stamp = _Prefixed()

    def __post_init__(self) -> None:
        if not isinstance(self.key, str) or not _KEY.fullmatch(self.key):
            raise FixyError(
                f"The key {self.key!r} cannot prefix field names: use up to 64 of the letters A to Z, "
                "digits and underscores, starting with a letter"
            )

    def severity(self, assertion: str) -> str:
        return f"{self.key}_{assertion}"

    @property
    def on_boxes(self) -> tuple[str, ...]:
        return self.score, self.track, self.issue, self.reason

    @property
    def queue_view(self) -> str:
        """The name of the saved view."""
        return f"{self.key} queue"
