"""Sharing the pass over all rows among chunks, threads and workers, with the same bits for any number."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba._compiler.threads import map_in_threads, single_threaded_blas, thread_count
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.screening import Screen
from rgml_numba.data.supervision.labels import encode_labels, spelled_as
from rgml_numba.linalg.routines import gemm_for
from rgml_numba.methods.rgml.pairs.row_sums import Pilot, add_rows, rows_outside

_CHUNK_CELLS, _HELD_CELLS = 1 << 18, 1 << 21
_ALL_ONES = np.empty(0)


@dataclass(frozen=True)
class Sums:
    """What `add_rows` found in a run of rows, and which of them are wild. Runs are added in their order."""

    values: Floats
    wild_rows: Ints
    n_rows: int

    def __add__(self, later: "Sums") -> "Sums":
        wild_rows = np.concatenate([self.wild_rows, later.wild_rows + self.n_rows])
        return Sums(self.values + later.values, wild_rows, self.n_rows + later.n_rows)


class RowPass(NamedTuple):
    """All that a thread or a worker needs to sum its rows. `places` has each class's place in the pilot."""

    pilot: Pilot
    places: Ints
    classes: tuple[Any, ...]
    screen: Screen | None
    basis: Floats | None
    unit: float
    """A usual weight, so that the weights' squares stay in range."""
    seed: int

    def __call__(self, X: Rows, labels: Any, weights: Floats | None, stream: int) -> Sums:
        """The sums of a chunk of a file or a collection."""
        codes, found = encode_labels(labels, len(X))
        code_of = {label: code for code, label in enumerate(self.classes)}
        known = np.array([code_of.get(label, -1) for label in spelled_as(self.classes, found)], np.int64)
        with single_threaded_blas():
            return self.over(X, known[codes], np.ones(len(X)) if weights is None else weights, stream)

    def over(self, X: Rows, codes: Ints, weights: Floats | None, stream: int = 0) -> Sums:
        """The sums of a table, by chunks that do not depend on the number of threads."""
        (count, size), seed = self.pilot.roots.shape, hash((self.seed, stream)) >> 2
        step, width = max(_CHUNK_CELLS // X.shape[1], count * max(256, 4 * size)), (2 * size + 1) * size + LANES

        def sum_chunk(first: int) -> Sums:
            rows = slice(first, first + step)
            shares = _ALL_ONES if weights is None else weights[rows] / self.unit
            return self._sum(X[rows], codes[rows], shares, seed + first, np.zeros((count, width)))

        firsts, held = range(0, len(X), step), max(thread_count(), _HELD_CELLS // (count * width))
        sums = Sums(np.zeros((count, width)), np.empty(0, np.int64), 0)
        for wave in range(0, len(firsts), held):
            sums = sum(map_in_threads(sum_chunk, firsts[wave : wave + held]), sums)
        return sums

    def _sum(self, X: Rows, codes: Ints, weights: Floats, stream: int, out: Floats) -> Sums:
        X, places, wild = np.ascontiguousarray(X, np.float64), self.places.take(codes), np.empty(0, np.int64)
        if len(weights):
            places[weights == 0] = len(out)
        if screen := self.screen:
            far = np.empty(len(X), np.int64)
            far = far[: rows_outside(X, screen.median, screen.limit * screen.spread, far)]
            if len(far := far[places[far] < len(out)]):
                with np.errstate(over="ignore"):
                    wild = far[screen.excess(X[far], codes[far]) > screen.limit]
                places[wild] = len(out)
        order = np.argsort(places, kind="stable")
        ends = np.append(0, np.bincount(places, minlength=len(out)).cumsum())
        if self.basis is not None:
            with np.errstate(all="ignore"):  # in a wild row
                X = X @ self.basis.T
        add_rows(*self.pilot, X, order, ends, weights, stream, gemm_for(X.shape[1]), out)
        return Sums(out, wild, len(X))
