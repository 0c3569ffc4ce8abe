"""The objects that chains of predictions or sightings show, for the checks that propose labels for them."""

from collections.abc import Callable
from typing import cast

import numpy as np

from ..estimate.estimate import Unlabelled
from ..geometry import NDArrayInt
from ..loa import Groups, Observations
from .norms import Norms


def with_objects(
    chains: Groups, reported: NDArrayInt, norms: Norms, choose: Callable[[Observations], NDArrayInt]
) -> Groups:
    """Each reported chain gets the rows that `choose` takes, and their estimate, for `object_of`."""
    scene, (shown_by, objects) = chains.boxes.scene, np.full((2, len(chains)), None)
    chosen = [choose(Observations(scene, chains.rows_of(position))) for position in reported]
    for position, rows, found in zip(reported, chosen, norms.estimate(scene).unlabelled(chosen), strict=True):
        shown_by[position], objects[position] = rows, found
    return chains.knowing(shown_by=shown_by, object=objects)


def object_of(chain: Groups) -> tuple[NDArrayInt, Unlabelled]:
    """For one such chain."""
    return chain["shown_by"], cast(Unlabelled, chain["object"])
