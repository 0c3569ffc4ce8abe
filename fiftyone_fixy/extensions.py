"""What users' installed packages offer through entry points. Forms take these names, never code."""

from importlib.metadata import entry_points
from typing import Any

from .errors import FixyError

CHECKS = "fiftyone_fixy.checks"
SPECS = "fiftyone_fixy.specs"
ASSERTIONS = "fiftyone_fixy.assertions"


def extension_names(group: str) -> list[str]:
    """The names on offer. Imports nothing, so a broken package cannot break a form."""
    return sorted(entry_points(group=group).names)


def load_extension(group: str, name: str) -> Any:
    offers = {offer.value: offer for offer in entry_points(group=group, name=name)}
    if not offers:
        installed = ", ".join(extension_names(group)) or "none"
        raise FixyError(f"No installed package offers {name!r} in {group}. Installed: {installed}")
    if len(offers) > 1:
        raise FixyError(f"Several packages offer {name!r} in {group}: {', '.join(offers)}. Rename one")
    (offer,) = offers.values()
    try:
        return offer.load()
    except Exception as error:
        raise FixyError(f"Could not load {name!r} from {offer.value}: {error!r}") from error
