"""The mean and the median of groups of matrices, by whichever route a geometry has."""

import math
import warnings
from typing import Any

import numpy as np

from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.values import Floats
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.linalg.packing import flatten, lengths, packed_length
from rgml_numba.manifolds.geometries import formulas
from rgml_numba.manifolds.geometries.descent import Chart, descend
from rgml_numba.manifolds.geometries.formulas import formula
from rgml_numba.manifolds.geometries.groups import Block, Groups, map_blocks
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.manifolds.manifold import Manifold

CALLER = 6
"""The stack level of the user's call, from a function that a formula of this module calls."""


@formula("", formulas.log, formulas.exp, formulas.coordinates)
def chart(geometry: Manifold, batch: Batch) -> Chart:
    """A direction is a tangent's coordinates and then the tangent itself, so that no inverse is needed."""
    p, width = batch.p, packed_length(batch.p, batch.dtype == np.complex128)

    def directions(at: Operand, others: Operand) -> Floats:
        tangents = formulas.log(geometry, at, others)
        return np.hstack([formulas.coordinates(geometry, at, tangents), flatten(tangents)])

    def advance(at: Operand, steps: Floats) -> Any:
        return formulas.exp(geometry, at, steps[:, width:].copy().view(batch.dtype).reshape(-1, p, p))

    def scale(at: Operand) -> Floats:
        return lengths(formulas.coordinates(geometry, at, at.matrices)) / math.sqrt(p)

    return Chart(directions, advance, scale, width=width)


@formula("", formulas.mean)
def closed_mean(geometry: Manifold, block: Block) -> Floats:
    """The mean of each group, if it needs no search."""
    stacks = np.split(np.arange(len(block.owners)), block.bounds[1:-1])
    means = [formulas.mean(geometry, block.operand(items), block.weights[items]) for items in stacks]
    return formulas.reached(np.array(means))


@formula("")
def centres(
    geometry: Manifold, kind: str, groups: Groups, start: Batch | None, tol: float, max_iter: int
) -> Floats:
    """The "mean" or "median" of each group. `start` holds one matrix, or one for each."""
    if kind == "mean" and (closed_mean.is_given(geometry) or formulas.mean.is_given(geometry)):
        return map_blocks(lambda block: closed_mean(geometry, block), groups)
    return search(kind, chart(geometry, groups.batch), groups, start, tol, max_iter)


@formula("")
def references(geometry: Manifold, groups: Groups, tol: float, max_iter: int) -> None:
    """The centres with which `formulas.recenter` takes each mean to the identity, if they are not the means."""


def search(kind: str, chart: Chart, groups: Groups, start: Batch | None, tol: float, max_iter: int) -> Floats:
    """`descend` on every block, with one warning if any stops short."""
    left = [0.0]

    def solve(block: Block) -> Floats:
        first = None if start is None else start.take((block.first + np.arange(block.count)) % start.count)
        found, step = descend(kind, chart, block, first, tol, max_iter)
        left.append(step)
        return found

    found = map_blocks(solve, groups)
    if max(left):
        message = f"the {kind} stopped with a step of {max(left):.2g} still to take, for tol = {tol:g}"
        warnings.warn(message, ConvergenceWarning, stacklevel=CALLER)
    return found
