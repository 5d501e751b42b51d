"""`fit(..., progress=...)`."""

from dataclasses import dataclass

import numpy as np
import pytest

import rgml_numba as rg

X = np.random.default_rng(0).normal(size=(60, 3))
y = np.arange(60) % 3


@dataclass(frozen=True)
class Silent(rg.Method):
    pass


@dataclass(frozen=True)
class Erratic(rg.Method):
    takes_progress = True


@rg.fit.register
def _(method: Silent, X, y=None, *, seed=0, sample_weight=None, start=None):
    return rg.Metric(np.eye(X.shape[1]), np.zeros(X.shape[1]))


@rg.fit.register
def _(method: Erratic, X, y=None, *, seed=0, sample_weight=None, start=None, progress=None):
    for done in (0, 2, 1, 2, 3, 9) if progress else ():
        progress(done, 5)
    return rg.fit(Silent(), X)


def calls_of(method, *data, **options):
    calls = []
    rg.fit(method, *data, progress=lambda *call: calls.append(call), **options)
    return calls


def test_a_method_that_does_not_take_progress_reports_its_end():
    assert calls_of(Silent(), X) == [(1, 1)]


@pytest.mark.parametrize("data", [(X, y), (rg.summarize(X, y),)])
def test_done_only_rises_and_ends_at_the_total(data):
    assert calls_of(Erratic(), *data) == [(0, 5), (2, 5), (3, 5), (5, 5)]


def test_an_exception_in_the_callback_stops_the_fit():
    def interrupt(done, total):
        raise KeyboardInterrupt(done)

    with pytest.raises(KeyboardInterrupt, match="0"):
        rg.fit(Erratic(), X, progress=interrupt)


def test_progress_must_be_callable():
    with pytest.raises(ValueError, match="progress must be a function"):
        rg.fit(Silent(), X, progress=True)
