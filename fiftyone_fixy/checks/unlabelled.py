"""The objects that chains of predictions or sightings show, for the checks that propose labels for them."""

from collections.abc import Callable

import numpy as np

from ..geometry import NDArrayInt
from ..loa import Groups, Observations
from .norms import Norms


def with_objects(
    chains: Groups, reported: NDArrayInt, norms: Norms, choose: Callable[[Observations], NDArrayInt]
) -> Groups:
    """Each reported chain gets the rows that `choose` takes as "shown_by", and their estimate as "object"."""
    scene, (shown_by, objects) = chains.boxes.scene, np.full((2, len(chains)), None)
    chosen = [choose(Observations(scene, chains.rows_of(position))) for position in reported]
    for position, rows, found in zip(reported, chosen, norms.estimate(scene).unlabelled(chosen), strict=True):
        shown_by[position], objects[position] = rows, found
    return chains.knowing(shown_by=shown_by, object=objects)
