"""Whether the labels' classes are the detector's, where no trusted model says which stands for which."""

import re
from collections import Counter
from collections.abc import Iterator

from ...checks import Settings
from ...errors import Message, pass_option
from ...phrases import some_of
from ...tracking import Calibration
from ...tracking.calibration import fold, folded_map

_LARGE_SHARE = 0.15  # of the labels that lie on predictions
_RARELY = 0.2  # a class whose predictions lie on its namesake less often than this goes by another name
_FEWEST_MATCHES = 50

# The words of the public driving datasets. A team with others gives a class_map.
_WORDS = {
    "car": "car van minivan suv sedan pickup",
    "truck": "truck lorry trailer van pickup construction",
    "bus": "bus coach minibus",
    "cycle": "bicycle bike cycle cyclist bicyclist rider motorcycle motorbike motorcyclist scooter moped",
    "person": "pedestrian ped person people human adult child",
}
_VEHICLES = {"car", "truck", "bus"}


def are_namesakes(one: str, other: str) -> bool:
    """Whether two folded class names may well mean one thing, as "car" and "vehicle.car" do."""
    words = [set(re.findall(r"[^\W_]+", name)) or {name} for name in (one, other)]
    first, second = (
        {kind for kind, names in _WORDS.items() if not own.isdisjoint(names.split())}
        or (_VEHICLES if "vehicle" in own else set())
        for own in words
    )
    return bool(first & second if first and second else words[0] & words[1])


def name_causes(matches: Counter[tuple[str, str]], settings: Settings) -> Iterator[str]:
    """`matches` counts the predicted and the labelled class, where one lies squarely on the other."""
    stated, odd = folded_map(settings.class_map), Counter[tuple[str, str]]()
    for seen in {seen for seen, _ in matches}:
        own = Counter({name: count for (predicted, name), count in matches.items() if predicted == seen})
        meant = [n for n in own if (n in stated[seen] if seen in stated else are_namesakes(seen, n))]
        if sum(own[name] for name in meant) < _RARELY * own.total():
            odd[seen, own.most_common(1)[0][0]] = own.total()
    if odd.total() > max(_LARGE_SHARE * matches.total(), _FEWEST_MATCHES):
        pairs = [pair for pair, _ in odd.most_common()]
        yield Message(
            f"The labels say {some_of(f'{name!r} where the detector sees {seen!r}' for seen, name in pairs)}",
            ". If they are right, ",
            pass_option("class_map", dict(pairs[:1])),
            ".",
        )


def misnamed_in(calibration: Calibration, labels: Counter[str]) -> bool:
    """Whether a model took a predicted class for another, which these labels call by the detector's name."""
    classes = calibration.classes
    for seen, usual in zip(classes, calibration.usual_label, strict=False):
        if usual < len(classes) and not are_namesakes(seen, classes[usual]):
            named = sum(count for name, count in labels.items() if are_namesakes(seen, fold(name)))
            if named > _LARGE_SHARE * labels.total():
                return True
    return False
