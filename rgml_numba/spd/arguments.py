"""How a user's arguments reach a geometry's formula: checked, broadcast, and a run at a time."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch, allocate, common_shape, fill_items, run_matrices
from rgml_numba.linalg.definite import require_symmetric
from rgml_numba.linalg.eigensolvers import LANES_UP_TO
from rgml_numba.linalg.hermitian import double_of
from rgml_numba.manifolds.geometries.affine_invariant import AffineInvariant
from rgml_numba.manifolds.geometries.formulas import Formula
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.operands import all_of, operands

DEFAULT = AffineInvariant()
_ONE_RUN = 1 << 14


def require_geometry(geometry: Geometry, formula: Formula, *batches: Batch) -> type[Any]:
    """Raise unless the geometry has this formula for one batch or two. Returns the dtype of the work."""
    if not isinstance(geometry, Geometry):
        raise ValueError(
            "geometry must be a value such as spd.AffineInvariant(), spd.LogEuclidean() or "
            f"spd.BuresWasserstein(), or of your own subclass of spd.Geometry, not {geometry!r:.100}"
        )
    formula.require(geometry)
    if geometry.p and geometry.p != (p := batches[0].p):
        raise ValueError(f"{batches[0].name} holds {p}×{p} matrices, but the geometry is {geometry}")
    dtype = double_of(batches[0].array, batches[-1].array)
    if dtype is np.complex128 and not geometry.takes_complex:
        raise ValueError(
            f"{geometry} takes only real matrices: set takes_complex if its formulas allow for more"
        )
    return dtype


def is_one_run(count: int, p: int) -> bool:
    """Whether to cut so few items into runs would take longer than their work."""
    return 0 < count * p * p <= _ONE_RUN and p <= LANES_UP_TO


def broadcast(
    function: Callable[..., Floats], tail: tuple[int, ...], dtype: type[Any], *batches: Batch, points: int = 2
) -> Floats:
    """`function` gives an array of shape `tail` for each item.

    It gets an `Operand` from each of the first batches, which hold `points`, and positions in the others.
    """
    count, p = math.prod(shape := common_shape(*batches)), batches[0].p
    if is_one_run(count, p):
        # The runs below name what fails.
        with suppress(ValueError), np.errstate(all="ignore"):
            arguments: list[Any] = [all_of(batch, shape, count) for batch in batches[:points]]
            arguments += [batch.positions(shape, slice(0, count)) for batch in batches[points:]]
            return function(*arguments).reshape(shape + tail)
    out = allocate((*shape, *tail), dtype)
    flat, sources = out.reshape(count, *tail), [operands(batch, count) for batch in batches[:points]]
    named = batches[:1] if batches[0] is batches[1] else batches

    def call(*positions: Ints) -> Floats:
        return function(
            *(source(i) for source, i in zip(sources, positions, strict=False)), *positions[points:]
        )

    def each(run: slice) -> None:
        fill_items(flat[run], call, named, *(batch.positions(shape, run) for batch in batches))

    run_matrices(each, count, p)
    return out


def tangents_in(batch: Batch, chosen: Ints, at: Any) -> Floats:
    """These matrices, if they are symmetric. `at` is the `Operand` that they are tangents at."""
    try:
        return require_symmetric(*batch.named(chosen), batch.precision, at)
    except ValueError as error:
        fault = error
    batch.finite(chosen)
    raise fault
