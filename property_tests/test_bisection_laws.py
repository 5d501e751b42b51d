"""The wide classes' eigensolver keeps its vectors orthogonal, however close the eigenvalues are."""

import numpy as np
import pytest

from property_tests.samples import EPSILON, sym
from rgml_numba._compiler.foreign import call_kernel
from rgml_numba._compiler.kernels import OutMatrix, OutVector, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.linalg.bisection import bisection_routines


@kernel
def run(own: int, stedc: int, a: OutMatrix, values: OutVector, rows: OutMatrix, skew: float) -> bool:
    return call_kernel(own, (stedc, at(a, 0), len(values), at(values, 0), at(rows, 0), skew))


def decomposed(A, skew=EPSILON):
    p, a = len(A), np.pad(A, (0, -len(A) % 4))
    values, rows = np.empty(p), np.zeros_like(a)
    assert not run(*bisection_routines(p), a, values, rows, skew)
    assert not rows[p:].any()
    assert not rows[:, p:].any()
    return values, rows[:p, :p]


def matrices(p):
    rng, ramp = np.random.default_rng(p), np.arange(p)
    Q = np.linalg.qr(rng.standard_normal((p, p))).Q
    spectra = {"zero": 0 * ramp, "equal": 1 + 0 * ramp, "ridged": 0.02 + np.maximum(ramp - p + 20, 0)}
    spectra |= {f"graded to {least}": np.geomspace(least, 1, p) for least in (1e-4, 1e-8, 1e-16, 1e-200)}
    for gap in 1e-15, 1e-11, 1.5e-10, 3e-10, 1e-9, 1e-8, 1e-7, 3e-6, 1e-5, 2e-3:
        spectra[f"all {gap} apart"] = 1 + gap * ramp
        spectra[f"pairs {gap} apart"] = (1 + ramp // 2) * 2 / p + gap * (ramp % 2)
        spectra[f"small and {gap} apart"] = np.append(gap * ramp[1:], 1)
    for name, values in spectra.items():
        yield name, sym(Q * values @ Q.T)
        yield f"diagonal, {name}", np.diag(rng.permutation(values) * 1.0)
    off = np.eye(p, k=1) + np.eye(p, k=-1)
    yield "Wilkinson's", np.diag(np.abs(ramp - p // 2)) + off
    yield "a path", off
    for glue in 1e-300, 1e-14, 1e-7, 1e-3:
        yield f"glued by {glue}", np.diag(ramp % 7 + 1e-8 * ramp) + glue * off
    for scale in 1e-280, 1e280:
        yield f"times {scale}", scale * sym(Q)


@pytest.mark.parametrize("p", [58, 112, 113, 130])
@pytest.mark.parametrize("skew", [EPSILON, 1e-10])
def test_repeated_and_clustered_eigenvalues_get_orthogonal_vectors(p, skew):
    for name, A in matrices(p):
        values, V = decomposed(A, skew)
        allowed, largest = 20 * (skew + p * EPSILON), np.linalg.norm(A, 2) + 1e-295
        assert np.abs(np.sort(values) - np.linalg.eigvalsh(A)).max() <= p * EPSILON * largest, name
        assert np.abs(V @ V.T - np.eye(p)).max() <= allowed, name
        assert np.abs(V.T * values @ V - A).max() <= allowed * largest, name


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (0, 5), (111, 111)])
def test_a_value_that_is_not_finite_is_reported(bad, place):
    A = np.eye(112)
    A[place] = A[place[::-1]] = bad
    assert np.isnan(decomposed(A, 1e-10)[0][0])
