"""One finder for each kind of mistake, written in the language of `loa`."""

from .bad_box import BadBox
from .bad_prediction import BadPrediction
from .detectability import Detectability, Visibility
from .duplicate_label import DuplicateLabel
from .ending import Ending
from .finder import Draft, Finder, Gauge, Rater
from .id_switch import IdSwitch
from .label_end import LabelEnd
from .label_gap import LabelGap
from .missing_track import MissingTrack
from .norms import Norms
from .paper import PAPER_RULES
from .plausibility import Plausibility
from .spurious_label import SpuriousLabel
from .wrong_class import WrongClass

GAUGES: dict[str, tuple[Gauge, ...]] = {
    "labels": (Plausibility(), Visibility(), Detectability(), Ending()),
    "predictions": (),
}

FINDERS: dict[str, tuple[Finder, ...]] = {
    # In this order a cause comes before its symptoms: a duplicate also looks spurious, and traded
    # ids also look like a change of class and a jump in position.
    "labels": (
        DuplicateLabel(),
        IdSwitch(),
        WrongClass(),
        SpuriousLabel(),
        BadBox(),
        LabelGap(),
        LabelEnd(),
        MissingTrack(),
    ),
    "predictions": (BadPrediction(),),
}

__all__ = ["FINDERS", "GAUGES", "PAPER_RULES", "Draft", "Finder", "Gauge", "Norms", "Rater"]
