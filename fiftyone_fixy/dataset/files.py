"""Names for the files of media and of labels."""

import re

_LONGEST_NAME = 80  # leaves room for prefixes and suffixes within the usual 255 bytes


def file_name(text: str) -> str:
    """The user's text as one part of a path, on any system."""
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII)[:_LONGEST_NAME] or "_"
