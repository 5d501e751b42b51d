"""Hypothesis strategies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike, NDArray

from rgml_numba.core.validation import as_real
from rgml_numba.manifolds.manifold import Manifold, require_manifold
from rgml_numba.manifolds.membership import require_member
from rgml_numba.manifolds.products import PRODUCTS, SPDProduct
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.testing.samples import GENERIC, STRUCTURES, ManifoldSample, ProblemSample

seeds = st.integers(0, 2**32)
structures = st.sampled_from(STRUCTURES)
_CONDITIONS = (1.0, 10.0, 1e4, 1e8)
_LOG_UNITS = (0.0, 8.0)
_MOST_CONDITION = 1e12


def spd_matrices(
    p: int, max_condition: float = 1e3, dtype: DTypeLike = np.float64
) -> st.SearchStrategy[NDArray[Any]]:
    """A strategy for symmetric positive definite matrices.

    Some have repeated or clustered eigenvalues, and some are banded, in blocks, or Kronecker products.

    Parameters
    ----------
    p
        The size of each matrix.
    max_condition
        The largest condition number to draw, up to 1e12.
    dtype
        The precision to round them to. With float32, keep `max_condition` to about 1e5.

    Examples
    --------
    >>> from hypothesis import given
    >>> from rgml_numba import testing
    >>> @given(testing.spd_matrices(3))
    ... def test_root(A):
    ...     root = rg.linalg.sqrtm(A)
    ...     assert np.allclose(root @ root, A)
    >>> test_root()
    """
    return points(SPDProduct(p), max_condition).map(lambda x: x.center.astype(dtype))


def points(M: Manifold, max_condition: float = 1e3) -> st.SearchStrategy[Point]:
    """A strategy for points of a manifold.

    On a manifold of your own they come from its `random_point`. If it has none, they are positive definite.

    Parameters
    ----------
    M
        The manifold.
    max_condition
        The largest condition number of the positive definite matrices, up to 1e12.

    Examples
    --------
    >>> from hypothesis import given
    >>> from rgml_numba import testing
    >>> M = rg.UnitDetProduct(3, K=1)
    >>> @given(testing.points(M), testing.points(M))
    ... def test_symmetry(a, b):
    ...     assert abs(rg.distance(M, a, b) - rg.distance(M, b, a)) < 1e-9
    >>> test_symmetry()
    """
    most = as_real(max_condition, "max_condition", at_least=1, at_most=_MOST_CONDITION)
    return samples_on(st.just(require_manifold(M)), [1.0, most**0.25, most**0.5, most], [0.0]).map(
        ManifoldSample.point
    )


def tangents(M: Manifold, x: Point) -> st.SearchStrategy[Tangent]:
    """A strategy for tangent vectors at a point. On the built-in manifolds their length is at most 3.

    On a manifold of your own they come from its `random_tangent` or `project`, or else are symmetric.

    Parameters
    ----------
    M
        The manifold.
    x
        A point of M.

    Examples
    --------
    >>> from hypothesis import given, strategies as st
    >>> from rgml_numba import testing
    >>> M = rg.SPDProduct(3)
    >>> @given(testing.points(M), st.data())
    ... def test_exp(x, data):
    ...     u = data.draw(testing.tangents(M, x))
    ...     assert abs(rg.distance(M, x, rg.exp(M, x, u)) - rg.norm(M, x, u)) < 1e-9
    >>> test_exp()
    """
    require_member(M, x)
    return seeds.map(lambda seed: ManifoldSample(M, 1.0, GENERIC, 0.0, seed).tangent(x))


def samples_on(
    manifolds: st.SearchStrategy[Manifold],
    conditions: Sequence[float] = _CONDITIONS,
    log_units: Sequence[float] = _LOG_UNITS,
    tol: float = 0.0,
) -> st.SearchStrategy[ManifoldSample]:
    choose = st.sampled_from
    return st.builds(
        ManifoldSample, manifolds, choose(conditions), structures, choose(log_units), seeds, st.just(tol)
    )


def manifold_samples(
    kinds: Sequence[type[Manifold]] = PRODUCTS,
    conditions: Sequence[float] = _CONDITIONS,
    log_units: Sequence[float] = _LOG_UNITS,
    sizes: Sequence[int] = (1, 2, 3, 5, 9),
) -> st.SearchStrategy[ManifoldSample]:
    """On the built-in manifolds, of several shapes."""
    shapes = st.sampled_from(kinds), st.sampled_from(sizes), st.integers(0, 4)
    return samples_on(st.builds(lambda kind, p, K: kind(p, K), *shapes), conditions, log_units)


def settings(
    lams: Sequence[float] = (0.01, 0.05, 1.0, 10.0),
    conditions: Sequence[float] = _CONDITIONS,
    log_units: Sequence[float] = _LOG_UNITS,
    sizes: Sequence[int] = (1, 2, 3, 5, 9),
) -> st.SearchStrategy[ProblemSample]:
    """The data and options of RGML problems."""
    places = manifold_samples([SPDProduct], conditions, log_units, sizes)
    return st.builds(ProblemSample, places, st.sampled_from(lams), st.sampled_from((0.0, 0.1)))
