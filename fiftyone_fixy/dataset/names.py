"""What a run's fields are called."""

import re
from dataclasses import dataclass

from ..errors import FixyError

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


@dataclass(frozen=True)
class RunFields:
    """The names that a key gives. docs/fields.md says what each holds."""

    key: str

    def __post_init__(self) -> None:
        if not isinstance(self.key, str) or not _KEY.fullmatch(self.key):
            raise FixyError(
                f"The key {self.key!r} cannot prefix field names: use up to 64 of the letters A to Z, "
                "digits and underscores, starting with a letter"
            )

    @property
    def score(self) -> str:
        return f"{self.key}_score"

    @property
    def track(self) -> str:
        return f"{self.key}_track"

    @property
    def issue(self) -> str:
        return f"{self.key}_issue"

    @property
    def reason(self) -> str:
        return f"{self.key}_reason"

    @property
    def issues(self) -> str:
        return f"{self.key}_issues"

    @property
    def tracks(self) -> str:
        return f"{self.key}_tracks"

    @property
    def findings(self) -> str:
        return f"{self.key}_findings"

    @property
    def queue_score(self) -> str:
        return f"{self.key}_queue_score"

    @property
    def proposals(self) -> str:
        return f"{self.key}_proposals"

    @property
    def stamp(self) -> str:
        return f"{self.key}_stamp"

    def severity(self, assertion: str) -> str:
        return f"{self.key}_{assertion}"

    @property
    def on_boxes(self) -> tuple[str, ...]:
        return self.score, self.track, self.issue, self.reason

    @property
    def queue_view(self) -> str:
        """The name of the saved view."""
        return f"{self.key} queue"
