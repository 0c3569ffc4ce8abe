"""Random trees as plain arrays, each grown without one part of the places so that it can judge those."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from ...geometry import NDArrayBool, NDArrayFloat, NDArrayInt

FOLDS = 4
TREES = 24
FIRST_TREES, HOPELESS = 5, 0.02  # most clusters are plainly background, which a few trees settle
LEAVES = 80
STEPS_AT_A_TIME = 4  # down the trees, before those that have reached a leaf are set aside
MOST_EXAMPLES = 12_000  # of either answer
ROUGH_LEAVES = 16  # too few to learn one missed object by heart
LIKELY_MISSED = 0.3  # an unlabelled cluster this much like the labelled is no example of background


@dataclass(frozen=True)
class Forest:
    """Tables are (FOLDS, TREES, nodes). A leaf leads to itself."""

    trait: NDArrayInt
    threshold: NDArrayFloat  # at a leaf, the share of its examples that are objects
    lower: NDArrayInt  # the next node for a trait up to the threshold...
    upper: NDArrayInt  # ...and for one above it

    @classmethod
    def learn(cls, traits: NDArrayFloat, is_object: NDArrayBool, fold: NDArrayInt) -> Self:
        """From (n, t) traits. Objects that the labellers missed are first found and set aside."""
        order = np.random.default_rng(0).permutation(len(fold))
        kept = np.concatenate([order[is_object[order] == answer][:MOST_EXAMPLES] for answer in (False, True)])
        traits, is_object, fold = traits[kept], is_object[kept], fold[kept]
        rough = cls._grown(traits, is_object, fold, TREES // 2, ROUGH_LEAVES)
        kept = is_object | (rough.chance(traits, fold) < LIKELY_MISSED)
        return cls._grown(traits[kept], is_object[kept], fold[kept], TREES, LEAVES)

    @classmethod
    def _grown(
        cls, traits: NDArrayFloat, is_object: NDArrayBool, fold: NDArrayInt, trees: int, leaves: int
    ) -> Self:
        from sklearn.tree import ExtraTreeRegressor  # slow to import, and only fitting with clouds needs it

        trait, lower, upper = np.zeros((3, FOLDS, trees, 2 * leaves), int)
        threshold = np.zeros(trait.shape)
        for part in range(FOLDS):
            examples = np.asfortranarray(traits[fold != part]), is_object[fold != part]
            for number in range(trees if len(examples[0]) else 0):
                grower = ExtraTreeRegressor(
                    min_samples_leaf=2, max_features=0.4, max_leaf_nodes=leaves, random_state=number
                )
                tree = grower.fit(*examples).tree_
                nodes, leaf = np.arange(tree.node_count), tree.children_left < 0
                place = part, number, nodes
                trait[place] = tree.feature.clip(0)
                threshold[place] = np.where(leaf, tree.value[:, 0, 0], tree.threshold).round(4)
                lower[place] = np.where(leaf, nodes, tree.children_left)
                upper[place] = np.where(leaf, nodes, tree.children_right)
        return cls(trait, threshold, lower, upper)

    def chance(self, traits: NDArrayFloat, fold: NDArrayInt) -> NDArrayFloat:
        """(n,) that each is an object, by the trees that never saw its fold."""
        trees = self.trait.shape[1]
        chance = self._votes(traits, fold, np.arange(FIRST_TREES))
        maybe = np.flatnonzero(chance > HOPELESS * FIRST_TREES)
        chance[maybe] += self._votes(traits[maybe], fold[maybe], np.arange(FIRST_TREES, trees))
        return chance / trees

    def _votes(self, traits: NDArrayFloat, fold: NDArrayInt, asked: NDArrayInt) -> NDArrayFloat:
        (_, grown, nodes), trees = self.trait.shape, len(asked)
        root = ((fold[:, None] * grown + asked) * nodes).ravel()
        row = np.repeat(np.arange(len(traits)) * traits.shape[1], trees)
        flat, ends = traits.ravel(), root.copy()
        walking, node = np.arange(len(root)), root
        while len(walking):
            for _ in range(STEPS_AT_A_TIME):
                below = flat.take(row + self.trait.take(node)) <= self.threshold.take(node)
                last, node = node, root + np.where(below, self.lower.take(node), self.upper.take(node))
            ends[walking], going = node, np.flatnonzero(node != last)
            walking, node, row, root = (each.take(going) for each in (walking, node, row, root))
        return self.threshold.take(ends).reshape(-1, trees).sum(axis=1)
