"""Decision trees as a stored value, whether they were grown at random or by boosting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.experts.interface import Expert, Points, as_indices
from rgml_numba.classifier.experts.tree_kernels import add_votes
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_frozen
from rgml_numba.core.values import Floats, Ints, freeze


@storable("rgml.Trees")
@dataclass(frozen=True, eq=False)
class Trees(Expert):
    """Trees laid end to end from their `roots`, as `tree_kernels.py` describes.

    The evidence is the sum of their votes. The arrays of nodes keep their types, which may be narrow.
    """

    roots: Ints
    tests: NDArray[np.integer[Any]]
    values: NDArray[np.floating[Any]]
    links: NDArray[np.integer[Any]]
    column_count: int
    class_count: int
    axes: ClassVar = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update({name: freeze(np.array(vars(self)[name])) for name in ("tests", "values", "links")})
        tests, values, links = self._nodes
        count = len(values)
        vars(self)["roots"] = roots = as_indices(self.roots, "roots", None, count)
        sizes = np.diff(roots, append=count)
        if not len(roots) or roots[0] or sizes.min() < 1:
            raise ValueError("the roots of a forest must rise from 0")
        forward = links > np.arange(count) - np.repeat(roots, sizes)
        inside, is_vote = links + (tests >= 0) < np.repeat(sizes, sizes), tests < 0
        to_vote = is_vote[(links + np.repeat(roots, sizes)) % count]
        if not np.where(is_vote, (links == 0) | forward & inside & to_vote, forward & inside).all():
            raise ValueError("each link of a tree must lead to a later node of that tree")

    @cached_property
    def _nodes(self) -> tuple[NDArray[np.int32], Floats, NDArray[np.int32]]:
        """The tests, values and links in the kernel's types."""
        values, classes = as_frozen(self.values, "values", None), np.int64(self.class_count)
        count, stop = len(values), self.class_count + self.column_count
        tests = (as_indices(self.tests + classes, "tests", count, stop) - classes).astype(np.int32)
        return freeze(tests), values, as_indices(self.links, "links", count, count, np.int32)

    def evidence(self, points: Points) -> Floats:
        if (width := points.columns.shape[1]) != self.column_count:
            raise ValueError(f"a forest on {self.column_count} columns cannot read {width}")
        votes = np.zeros((len(points.columns), self.class_count))
        add_votes(np.ascontiguousarray(points.columns), self.roots, *self._nodes, votes)
        return votes


def laid_end_to_end(trees: Sequence[Sequence[NDArray[Any]]]) -> tuple[Ints, Any, Any, Any]:
    """The roots, tests, values and links of `Trees` from each tree's last three, in about 7 bytes a node."""
    tests, values, links = map(np.concatenate, zip(*trees, strict=True))
    roots = np.cumsum([0] + [len(nodes[0]) for nodes in trees[:-1]])
    tests = tests.astype(np.min_scalar_type(-1 - abs(tests).max()))
    return roots, tests, values.astype(np.float32), links.astype(np.min_scalar_type(links.max()))
