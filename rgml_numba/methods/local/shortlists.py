"""A short list of regions for each row, so that a gate of many regions costs little more than one of few."""

from typing import Any

import numpy as np

from rgml_numba._compiler.kernels import IndexTable, Matrix, OutMatrix, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.dense import add_scaled, dot
from rgml_numba.methods.shared.quadratic_forms import padded
from rgml_numba.metric.neighbours import nearest


class Shortlists:
    """Row i may have a share in the regions `listed[i]` of a gate."""

    def __init__(self, rows: Floats, listed: Ints) -> None:
        self.listed, self._rows = listed, padded(np.column_stack([rows, np.ones(len(rows))]), len(rows))

    def scores(self, gate: Floats) -> Floats:
        """w_r·z + b_r for each row z and each region r on its list."""
        _listed_dots(self._rows, self.listed, padded(gate, len(gate)), scores := np.empty(self.listed.shape))
        return scores

    def gradient(self, slopes: Floats, gate: Floats) -> Floats:
        """The gradient by the gate of a function that has these slopes by the scores."""
        _add_to_listed(self._rows, self.listed, slopes, sums := np.zeros((len(gate), self._rows.shape[1])))
        return sums[:, : gate.shape[1]]

    def spread_out(self, values: Floats, gate: Floats) -> Any:
        """A value for each place on the lists, as a sparse matrix with a column for each region."""
        from scipy.sparse import csr_array

        starts = np.arange(0, values.size + 1, values.shape[1])
        return csr_array((values.ravel(), self.listed.ravel(), starts), (len(values), len(gate)))


def likeliest(gate: Floats, rows: Floats, count: int) -> Ints:
    """Each row's regions of highest score w·z + b: the points (w, √(c − |w|² − 2b)) nearest (z, 0)."""
    depths = np.square(gate[:, :-1]).sum(axis=1) + 2 * gate[:, -1]
    lifted = np.column_stack([gate[:, :-1], np.sqrt(depths.max() - depths)])
    return nearest(np.pad(rows, ((0, 0), (0, 1))), lifted, count)[0]


def own_regions(codes: Ints, owners: Ints) -> Ints:
    """The regions of each row's class. A class that has fewer than others repeats its last."""
    counts = np.bincount(owners)
    places = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return np.asarray(((np.cumsum(counts) - counts)[:, None] + places)[codes])


def with_own(listed: Ints, codes: Ints, owners: Ints) -> Ints:
    """Lists of the same length, with the regions of each row's own class in place of the last others."""
    own = own_regions(codes, owners)
    repeats = np.hstack([np.diff(own, prepend=-1) == 0, owners[listed] == codes[:, None]])
    order = np.argsort(repeats, axis=1, kind="stable")[:, : listed.shape[1]]
    return np.take_along_axis(np.hstack([own, listed]), order, axis=1)


@kernel
def _listed_dots(rows: Matrix, listed: IndexTable, gate: Matrix, out: OutMatrix) -> None:
    size = rows.shape[1]
    for i in range(len(rows)):
        for place in range(listed.shape[1]):
            out[i, place] = dot(at(rows, i * size), at(gate, listed[i, place] * size), size)


@kernel
def _add_to_listed(rows: Matrix, listed: IndexTable, factors: Matrix, out: OutMatrix) -> None:
    size = rows.shape[1]
    for i in range(len(rows)):
        for place in range(listed.shape[1]):
            add_scaled(factors[i, place], at(rows, i * size), at(out, listed[i, place] * size), size)
