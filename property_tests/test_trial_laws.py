"""RGML across trials, on windows of any small shape."""

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from rgml_numba import spd
from rgml_numba.testing.samples import definite
from rgml_numba.testing.strategies import seeds

each_loss = pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler(), rg.StudentT(), rg.Huber()], ids=repr)
few_examples = hypothesis.settings(max_examples=hypothesis.settings().max_examples // 3)
lams = st.sampled_from([0.5, 2.0, 30.0])


def windows_of(seed):
    """There are enough rows in all for a centre, although one window may have too few for itself."""
    rng = np.random.default_rng(seed)
    p = int(rng.integers(1, 14))
    count, n = int(rng.integers(8, 20)), int(rng.integers(p // 2 + 1, 3 * p + 2))
    return rng.standard_t(5, (count, n, p)) * np.exp(0.3 * rng.standard_normal((count, 1, p))), rng


@each_loss
@few_examples
@given(seed=seeds, lam=lams, ridge=st.sampled_from([0.0, 0.05]))
def test_every_result_is_proved_near_the_minimiser_and_so_is_its_refit(loss, seed, lam, ridge):
    windows, _ = windows_of(seed)
    result = rg.covariances(windows, loss, True, ridge, lam=lam)
    again = rg.covariances(windows, loss, True, ridge, lam=lam, center=result.center)
    assert max(rg.certify(each, windows).bound for each in (result, again)) < 1e-4
    assert spd.distance(result.matrices, again.matrices).max() < 1e-4


@each_loss
@few_examples
@given(seed=seeds, lam=lams)
def test_mixing_the_channels_and_shuffling_the_rows_carries_over(loss, seed, lam):
    windows, rng = windows_of(seed)
    G = definite(rng, windows.shape[2], 1e3)
    plain = rg.covariances(windows, loss, True, lam=lam)
    mixed = rg.covariances(rng.permutation(windows, axis=1) @ G, loss, True, lam=lam)
    assert spd.distance(G @ plain.matrices @ G, mixed.matrices).max() < 1e-4
    assert spd.distance(G @ plain.center @ G, mixed.center) < 1e-4
