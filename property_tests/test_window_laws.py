"""A real or complex window has one answer, with ties, copies, mostly-zero columns and low precision."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import rgml_numba as rg
from property_tests.problems import LOSSES, name
from property_tests.samples import seeds

every_loss = pytest.mark.parametrize("loss", [*LOSSES, rg.StudentT(0.5), rg.Huber(0.4)], ids=name)
RIDGES = 0, 0.01, 0.3, 5, "auto"
COUNT, TOL = 9, 1e-9

FAULTS = {
    "none": lambda W, rng: W,
    "held": lambda W, rng: W[:, np.minimum(np.arange(W.shape[1]), rng.integers(1, W.shape[1]))],
    "padded": lambda W, rng: W * (np.arange(W.shape[1]) <= rng.integers(W.shape[1]))[:, None],
    "copies": lambda W, rng: W[:, rng.integers(W.shape[1], size=W.shape[1])],
    "clipped": lambda W, rng: np.clip(W, -0.5, 0.5),
    "counts": lambda W, rng: rng.poisson(rng.choice([0.2, 0.5, 2]), W.shape),
    "mostly zero": lambda W, rng: W * (rng.random(W.shape) < rng.choice([0.15, 1], W.shape[2])),
    "two levels": lambda W, rng: W + 30 * rng.integers(2, size=(*W.shape[:2], 1)),
}


@st.composite
def batches(draw):
    n, p, rng = draw(st.integers(2, 70)), draw(st.integers(1, 6)), np.random.default_rng(draw(seeds))
    is_complex = draw(st.booleans())
    p += is_complex * (p % 2)
    windows = rng.standard_t(3, (COUNT, n, p)) @ (np.eye(p) + np.triu(rng.standard_normal((p, p)), 1) / 2)
    fault = FAULTS[draw(st.sampled_from(list(FAULTS)))]
    windows = fault(windows, rng).astype(draw(st.sampled_from([np.float64, np.float32])), order="C")
    return windows.view(np.result_type(windows, 1j)) if is_complex else windows


@st.composite
def options(draw, loss, ridges=RIDGES):
    """Centred rows can split evenly between subspaces. Tyler's loss then needs a ridge to have one answer."""
    ridge = draw(st.sampled_from(ridges))
    centered = draw(st.booleans()) and (ridge != 0 or not loss.scale_invariant)
    return {"loss": loss, "centered": centered, "ridge": ridge, "tol": TOL, "max_iter": 10_000}


def assert_same(one, other):
    assert_array_equal(one.converged, other.converged)
    A, B = one.matrices[one.converged], other.matrices[one.converged]
    shifts = (one.locations - other.locations)[one.converged]
    assert (rg.spd.distance(A, B) < 1e-4).all()
    assert (np.abs(shifts) < 1e-4 * np.sqrt(A.diagonal(0, 1, 2).real)).all()


@every_loss
@given(batches(), st.data(), seeds)
def test_the_order_of_the_rows_does_not_matter(loss, windows, data, seed):
    """Except to the choice of a ridge, which allows for autocorrelation."""
    chosen = data.draw(options(loss, RIDGES[:-1]))
    order = np.random.default_rng(seed).permutation(windows.shape[1])
    assert_same(rg.covariances(windows, **chosen), rg.covariances(windows[:, order], **chosen))


@every_loss
@given(batches(), st.data(), st.sampled_from([0.05, 1, 1e6]), seeds)
def test_the_start_does_not_matter(loss, windows, data, change, seed):
    chosen, noise = data.draw(options(loss)), np.random.default_rng(seed).standard_normal(windows.shape)
    cold, earlier = (rg.covariances(given, **chosen) for given in (windows, windows + change * noise))
    for start in cold, earlier, earlier.matrices, change * np.eye(windows.shape[2]):
        assert_same(cold, rg.covariances(windows, start=start, **chosen))


@every_loss
@given(batches(), st.data(), st.lists(st.integers(0, COUNT - 1), min_size=1, max_size=12))
def test_the_batch_changes_no_bit(loss, windows, data, picked):
    chosen = data.draw(options(loss))
    whole, part = rg.covariances(windows, **chosen), rg.covariances(windows[picked], **chosen)
    for field in "matrices", "locations", "iterations", "outcomes", *["ridge"] * (chosen["ridge"] == "auto"):
        assert_array_equal(getattr(part, field), getattr(whole, field)[picked])


@every_loss
@given(batches(), st.data())
def test_a_window_may_take_one_lane_or_all(loss, windows, data):
    chosen = data.draw(options(loss))
    with patch("rgml_numba.covariance.windows._MOST_CELLS_IN_A_LANE", 0):
        together = rg.covariances(windows, **chosen)
    assert_same(rg.covariances(windows, **chosen), together)


@every_loss
@given(batches(), st.booleans(), st.sampled_from(RIDGES[1:]))
def test_with_a_ridge_every_window_that_varies_has_an_answer(loss, windows, centered, ridge):
    varies = (windows != (0 if centered else windows[:, :1])).any(axis=(1, 2))
    assert_array_equal(rg.covariances(windows, loss, centered, ridge).converged, varies)


@given(batches(), seeds)
def test_tylers_estimate_follows_an_affine_map_of_the_rows(windows, seed):
    p, rng = windows.shape[2], np.random.default_rng(seed)
    windows = windows.astype(np.result_type(windows, np.float64))
    noise = rng.standard_normal((p + 1, p * windows.itemsize // 8)).view(windows.dtype)
    frame, shift = np.linalg.qr(noise[:p]).Q * rng.uniform(0.5, 2, p), noise[p]
    moved = (windows[..., None] * frame).sum(axis=2) + shift
    one, other = (rg.covariances(given, tol=TOL, max_iter=10_000) for given in (windows, moved))
    mapped = frame.T @ one.matrices @ frame.conj(), one.locations @ frame + shift
    assert_same(rg.Covariances(*mapped, one.iterations, one.outcomes), other)
