"""Choosing among candidate pairs (first[k], second[k]) that each have a merit."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from ..geometry import NDArrayFloat, NDArrayInt


def best_of_each(owner: NDArrayInt, merit: NDArrayFloat) -> NDArrayInt:
    """For each distinct owner, in ascending order, the position of its highest merit."""
    order = np.lexsort((-merit, owner))
    return order[np.diff(owner[order], prepend=-1) != 0]


def greedy_pairs(first: NDArrayInt, second: NDArrayInt, merit: NDArrayFloat) -> NDArrayInt:
    """Positions of a one-to-one choice of pairs, taking the highest merit first."""
    waiting = np.argsort(-merit, kind="stable")
    chosen = [waiting[:0]]
    while len(waiting):
        # A pair that leads on both of its sides is one that a one-by-one pass would take.
        left, right = (np.unique(side[waiting], return_index=True)[1] for side in (first, second))
        taken = waiting[np.intersect1d(left, right, assume_unique=True)]
        chosen.append(taken)
        waiting = waiting[~np.isin(first[waiting], first[taken]) & ~np.isin(second[waiting], second[taken])]
    return np.sort(np.concatenate(chosen))


def optimal_pairs(first: NDArrayInt, second: NDArrayInt, merit: NDArrayFloat) -> NDArrayInt:
    """Positions of the one-to-one choice with the most merit. Pairs are distinct, and merits positive."""
    contested = (np.bincount(first)[first] > 1) | (np.bincount(second)[second] > 1)
    rivals = np.flatnonzero(contested)
    chosen = [np.flatnonzero(~contested)]
    if len(rivals):
        row, column = (np.unique(side[rivals], return_inverse=True)[1] for side in (first, second))
        rows, columns = row.max() + 1, column.max() + 1
        # Each row has a column of its own for staying unpaired. Whole numbers keep the solver quick.
        ceiling = np.rint(merit.max() * 100) + 2
        cost = np.append(ceiling - np.ceil(merit[rivals] * 100), np.full(rows, ceiling))
        places = np.append(row, np.arange(rows)), np.append(column, columns + np.arange(rows))
        taken = min_weight_full_bipartite_matching(csr_array((cost, places)))[1]
        chosen.append(rivals[taken[row] == column])
    return np.sort(np.concatenate(chosen))


def clear_pairs(first: NDArrayInt, second: NDArrayInt, merit: NDArrayFloat, margin: float) -> NDArrayInt:
    """Positions of the pairs that beat every rival, on either side, by the margin."""
    clear = np.ones(len(merit), bool)
    for side in (first, second):
        order = np.lexsort((-merit, side))
        leads = np.diff(side[order], prepend=-1) != 0
        alone = np.append(leads[1:], True)
        clear[order] &= leads & (alone | (-np.diff(merit[order], append=0) >= margin))
    return np.flatnonzero(clear)


def follow_to_root(parent: NDArrayInt) -> NDArrayInt:
    """Where each position ends up by following `parent`, in which a root is its own parent."""
    while not np.array_equal(grandparent := parent[parent], parent):
        parent = grandparent
    return parent
