"""Each geometry beside arithmetic of 60 digits or more."""

from functools import cache

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rgml_numba import spd
from tests.test_geometries import AFFINE, BURES, EACH, KINDS, LOG, stack

pytestmark = pytest.mark.filterwarnings("error")


def exact(array):
    return mpmath.matrix(array.tolist())


def apply(function, S):
    values, vectors = mpmath.eigh((S + S.H) / 2)
    return vectors * mpmath.diag(values.apply(function)) * vectors.H


def distance(geometry, A, B):
    if geometry == LOG:
        return mpmath.mnorm(apply(mpmath.log, A) - apply(mpmath.log, B), "f")
    root = apply(mpmath.sqrt, A)
    if geometry == AFFINE:
        return mpmath.mnorm(apply(mpmath.log, root**-1 * B * root**-1), "f")
    return mpmath.mnorm(root**-1 * apply(mpmath.sqrt, root * B * root) - root, "f")


def step(geometry, M, As, weights):
    """One step of the fixed point of the mean."""

    def average(function):
        return sum((w * function(A) for w, A in zip(weights, As, strict=True)), 0 * M) / sum(weights)

    if geometry == LOG:
        return apply(mpmath.exp, average(lambda A: apply(mpmath.log, A)))
    inverse = (root := apply(mpmath.sqrt, M)) ** -1
    if geometry == AFFINE:
        return root * apply(mpmath.exp, average(lambda A: apply(mpmath.log, inverse * A * inverse))) * root
    return inverse * average(lambda A: apply(mpmath.sqrt, root * A * root)) ** 2 * inverse


@cache
def problem(geometry, kind, condition):
    """Matrices that share an ill-conditioned factor, their weights, and their mean to 20 digits."""
    factor, weights = np.linalg.cholesky(stack(1, 3, kind, condition)[0]), [1, 2, 4]
    As = factor @ stack(3, 3, kind, 3.0, seed=1) @ factor.conj().T
    As = (As + As.conj().mT) / 2
    M = exact(spd.mean(As, weights, geometry=geometry))
    while distance(geometry, M, M := step(geometry, M, list(map(exact, As)), weights)) > 1e-20:
        pass
    return As, weights, M


@KINDS
@EACH
@pytest.mark.parametrize(("condition", "tight"), [(10, 1e-11), (1e5, 1e-7)])
@mpmath.workdps(60)
def test_the_bound_is_true_and_tight(geometry, kind, condition, tight):
    As, weights, mean = problem(geometry, kind, condition)
    rounded = np.array(mean.tolist(), complex)
    rounded = rounded if kind is complex else rounded.real
    for t in 0, 1e-15, 1e-9, 1e-3, 1:
        M = rounded + t * (As[0] - rounded)
        gap, bound = (
            distance(geometry, mean, exact(M + M.conj().T) / 2),
            spd.certify_mean(As, M, weights, geometry=geometry).bound,
        )
        assert gap <= bound
        assert bound <= 10 * gap + tight * (1e3 if geometry == BURES else 1) or (geometry == BURES and t == 1)


@EACH
def test_a_wrong_mean_is_not_certified(geometry):
    As, weights = stack(20, 5), np.arange(20.0)
    mean = spd.mean(As, weights, geometry=geometry)
    assert spd.certify_mean(As, mean, weights, geometry=geometry).bound < 1e-9
    for wrong in As.mean(axis=0), spd.mean(As, geometry=geometry), mean * (1 + 1e-6), 1e-200 * mean:
        gap = spd.distance(wrong, mean, geometry=geometry)
        assert spd.certify_mean(As, wrong, weights, geometry=geometry).bound > gap - 1e-10 > 1e-7


@EACH
def test_nothing_is_proved_of_matrices_that_rounding_blurs(geometry):
    A = np.array([[1, 1], [1, 1 + 2e-14]])
    assert not spd.certify_mean([A, A], A, geometry=geometry)


@KINDS
@EACH
@pytest.mark.parametrize("gap", [1e-3, 3e-5, 1e-6, 1e-10, 1e-14])
@mpmath.workdps(60)
def test_nearby_matrices_keep_the_digits_of_their_distance(geometry, kind, gap):
    A, other = stack(2, 4, kind)
    B = A + gap * other / 10
    assert spd.distance(A, B, geometry=geometry) == pytest.approx(
        distance(geometry, exact(A), exact(B)), 1e-9, 0
    )
    assert spd.distance(A, A, geometry=geometry) == 0


@KINDS
@pytest.mark.parametrize("geometry", [LOG, BURES], ids=repr)
@pytest.mark.parametrize(
    ("condition", "digits", "size", "error"),
    [
        (10, 0, 1, 1e-14),
        (10, 0, 1e-200, 1e-12),
        (10, 0, 1e200, 1e-12),
        (1e4, 0, 1, 1e-11),
        (1e7, 0, 1, 1e-9),
        (1e11, 0, 1, 1e-5),
        (10, 3, 1, 1e-11),
        (10, 6, 1, 1e-11),
    ],
)
@mpmath.workdps(150)
def test_hard_matrices(geometry, kind, condition, digits, size, error):
    units = np.logspace(-digits, digits, 4)[[1, 3, 0, 2]]
    A, B = size * (stack(2, 4, kind, condition) * np.outer(units, units))
    for other in B, A + B * np.sqrt(1 / condition):
        expected = float(distance(geometry, exact(A), exact(other)))
        assert_allclose(spd.distance(A, other, geometry=geometry), expected, rtol=error)
        vector = spd.tangent_vectors(other, A, geometry=geometry)
        assert_allclose(np.linalg.norm(vector), expected, rtol=error)
        for end in (
            spd.from_tangent_vectors(vector, A, geometry=geometry),
            spd.geodesic(A, other, 1, geometry=geometry),
        ):
            assert_allclose(end, other, rtol=0, atol=100 * error * np.abs(other).max())
