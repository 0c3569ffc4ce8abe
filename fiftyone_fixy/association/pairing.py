"""Choosing among candidate pairs (first[k], second[k]) that each have a merit."""

import numpy as np

from ..geometry import Array


def best_of_each(owner: Array, merit: Array) -> Array:
    """For each distinct owner, in ascending order, the position of its highest merit."""
    order = np.lexsort((-merit, owner))
    return order[np.diff(owner[order], prepend=-1) != 0]


def greedy_pairs(first: Array, second: Array, merit: Array) -> Array:
    """Positions of a one-to-one choice of pairs, taking the highest merit first."""
    waiting = np.argsort(-merit, kind="stable")
    chosen = [waiting[:0]]
    while len(waiting):
        # A pair that leads on both of its sides is one that a one-by-one pass would take.
        leads = [np.unique(side[waiting], return_index=True)[1] for side in (first, second)]
        taken = waiting[np.intersect1d(*leads, assume_unique=True)]
        chosen.append(taken)
        waiting = waiting[~np.isin(first[waiting], first[taken]) & ~np.isin(second[waiting], second[taken])]
    return np.sort(np.concatenate(chosen))


def clear_pairs(first: Array, second: Array, merit: Array, margin: float) -> Array:
    """Positions of the pairs that beat every rival, on either side, by the margin."""
    clear = np.ones(len(merit), bool)
    for side in (first, second):
        order = np.lexsort((-merit, side))
        leads = np.diff(side[order], prepend=-1) != 0
        alone = np.append(leads[1:], True)
        clear[order] &= leads & (alone | (-np.diff(merit[order], append=0) >= margin))
    return np.flatnonzero(clear)


def follow_to_root(parent: Array) -> Array:
    """Where each position ends up by following `parent`, in which a root is its own parent."""
    while not np.array_equal(grandparent := parent[parent], parent):
        parent = grandparent
    return parent
