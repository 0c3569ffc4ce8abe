"""Users' text, made safe for the files that we write."""

import re
from typing import Any

_LONGEST_NAME_BYTES = 200  # leaves room for prefixes and suffixes within the usual 255
# Separators, hidden files, and what Windows forbids or strips.
_UNFIT = r'[\x00-\x1f\x7f<>:"/\\|?*]+|^[.\s]+|[.\s]+$|(?i:^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)))'
_FORMULA_START = r"[\s']*[=+\-@]"  # with any apostrophes before it, so that escaping can be undone


def file_name(text: str) -> str:
    """The user's text, in any script, as one part of a path on any system."""
    cut = text.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return re.sub(_UNFIT, "_", cut) or "_"


def as_spreadsheet_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. The apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA_START, value) else value


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA_START}", cell) else cell
