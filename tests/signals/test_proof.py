"""`certify` for results of `covariances`."""

from dataclasses import replace

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba import spd
from rgml_numba.signals import proof
from tests.signals.test_across_trials import complex_recording, each_loss, recording

each_kind = pytest.mark.parametrize("kind", ["separate", "together", "alone"])
WINDOWS = recording(count=7, n=25, p=4)


def estimate(kind, loss, ridge=0.0, tol=1e-6, windows=WINDOWS):
    options = {
        "separate": {},
        "together": {"lam": 0.3},
        "alone": {"lam": 0.3, "center": np.diag([1.0, 2, 3, 40])},
    }
    return rg.covariances(windows, loss, True, ridge, tol, **options[kind])


def gap(one, other):
    centres = 0 if one.center is None else spd.distance(one.center, other.center)
    return max(centres, spd.distance(one.matrices, other.matrices).max())


@each_loss
@each_kind
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_the_bound_holds_closely_against_a_much_tighter_solve(loss, kind, ridge):
    close = estimate(kind, loss, ridge, 1e-13)
    for tol in 1e-2, 1e-6:
        rough = estimate(kind, loss, ridge, tol)
        assert gap(rough, close) <= rg.certify(rough, WINDOWS).bound < 1.02 * gap(rough, close) + 1e-7


@each_loss
@each_kind
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_the_bound_does_not_rest_on_the_solver(loss, kind, ridge, monkeypatch):
    """The anchor is the result itself, so that only the gradient and the curvature show how far off it is."""
    close = estimate(kind, loss, ridge, 1e-13)
    stretch = np.diag([1 + 2e-6, 1, 1, 1 - 2e-6])
    rough = replace(close, matrices=stretch @ close.matrices @ stretch)
    center = np.eye(4) if rough.center is None else rough.center
    monkeypatch.setattr(
        proof, "_proposals", lambda trials, _: np.r_[center[None], rough.matrices[trials.chosen]]
    )
    assert 1e-6 < gap(rough, close) <= rg.certify(rough, WINDOWS).bound < 0.05


@each_loss
@each_kind
def test_a_wrong_result_is_not_certified(loss, kind):
    result = estimate(kind, loss)
    scaled, other = result.matrices.copy(), WINDOWS.copy()
    scaled[3] *= 1.5
    other[5, :12, 1] *= -1
    assert rg.certify(replace(result, matrices=scaled), WINDOWS).bound > 2 * np.log(1.5)
    assert rg.certify(result, other).bound > 0.1
    assert rg.certify(result, WINDOWS[::-1]).bound > 0.1
    assert rg.certify(replace(result, ridge=0.3), WINDOWS).bound > 0.1
    assert not rg.certify(replace(result, matrices=-result.matrices), WINDOWS)
    assert not rg.certify(replace(result, matrices=np.nan * result.matrices), WINDOWS)
    if result.lam:
        assert rg.certify(replace(result, lam=1.0), WINDOWS).bound > 0.1
        assert rg.certify(replace(result, center=10 * result.center), WINDOWS).bound > 0.1


@each_kind
@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)
def test_rows_of_zeros_are_allowed_for(kind, loss):
    windows = WINDOWS.copy()
    windows[2, :4] = 0
    assert rg.certify(estimate(kind, loss, 0.1, windows=windows), windows).bound < 1e-5


@each_loss
def test_windows_with_fewer_rows_than_channels_in_any_layout(loss):
    windows = recording(count=12, n=3).reshape(3, 4, 3, 5).mT
    result = rg.covariances(windows, loss, centered=True, lam="auto", channels_first=True)
    assert rg.certify(result, windows, channels_first=True).bound < 1e-4
    with pytest.raises(ValueError, match="channels_first"):
        rg.certify(result, windows)


@each_loss
def test_an_estimated_location_is_refused(loss):
    with pytest.raises(ValueError, match="centered=True"):
        rg.certify(rg.covariances(WINDOWS, loss), WINDOWS)


def test_what_cannot_be_proved_says_why():
    gappy, flat = WINDOWS.copy(), WINDOWS - WINDOWS.mean(axis=2, keepdims=True)
    gappy[4, 0, 0] = np.nan
    own = rg.CustomLoss(lambda q: 9 * np.log1p(q / 4), lambda q: 9 / (4 + q))
    for windows, loss, cause in (
        (gappy, rg.Tyler(), "window 4"),
        (WINDOWS, own, "built-in"),
        (flat, rg.Gaussian(), "singular"),
    ):
        certificate = rg.certify(estimate("together", loss, windows=windows), windows)
        assert not certificate
        assert cause in certificate.message


@each_loss
@pytest.mark.parametrize("lam", [0.0, 0.3])
@pytest.mark.parametrize("ridge", [0.0, "auto"])
def test_complex_windows_and_chosen_ridges(loss, lam, ridge):
    windows = complex_recording(6, 20).reshape(2, 3, 20, 3)
    rough, close = (rg.covariances(windows, loss, True, ridge, tol, lam=lam) for tol in (1e-3, 1e-13))
    assert gap(rough, close) <= rg.certify(rough, windows).bound < 1.02 * gap(rough, close) + 1e-7
    assert rg.certify(replace(rough, matrices=rough.matrices.conj()), windows).bound > 0.1
