"""`fit(..., progress=...)`."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest

import rgml_numba as rg

X = np.random.default_rng(0).normal(size=(60, 3)) + np.arange(60)[:, None] % 3
y = np.arange(60) % 3


@dataclass(frozen=True)
class Silent(rg.Method):
    pass


@dataclass(frozen=True)
class Erratic(rg.Method):
    pass


@rg.fit.register
def _(method: Silent, X, y=None, *, seed=0, sample_weight=None, start=None):
    return rg.Metric(np.eye(X.shape[1]), np.zeros(X.shape[1]))


@rg.fit.register
def _(method: Erratic, X, y=None, *, seed=0, sample_weight=None, start=None, progress=None):
    for done in (0, 2, 1, 2, 3, 9) if progress else ():
        progress(done, 5)
    return rg.fit(Silent(), X)


@dataclass(frozen=True)
class Heir(rg.LMNN):
    pass


@rg.fit.register
def _(method: Heir, X, y=None, *, seed=0, sample_weight=None, start=None):
    return rg.fit(Silent(), X)


def calls_of(method, *data, **options):
    calls = []
    rg.fit(method, *data, progress=lambda *call: calls.append(call), **options)
    return calls


@pytest.mark.parametrize("method", [Silent(), Heir()])
def test_a_method_that_does_not_take_progress_reports_its_end(method):
    assert calls_of(method, X, y) == [(1, 1)]


@pytest.mark.parametrize("data", [(X, y), (rg.summarize(X, y),)])
def test_done_only_rises_and_ends_at_the_total(data):
    assert calls_of(Erratic(), *data) == [(0, 5), (2, 5), (3, 5), (5, 5)]


LONG = [
    *(rg.Auto(), rg.LMNN(), rg.NCA(), rg.MLKR(), rg.ITML(), rg.MMC(), rg.MMC(diagonal=True), rg.LSML()),
    *(rg.SDML(), rg.SCML(), rg.LFDA(), rg.LocalRGML(mixtures=2), rg.DeepHead(n_hidden=4, epochs=3)),
    rg.DeepHead(n_hidden=4, epochs=1, min_trust=0.1),
]


@pytest.mark.parametrize("method", LONG, ids=lambda method: type(method).__name__)
def test_a_long_fit_reports_as_it_goes_and_gives_the_same_model(method):
    if isinstance(method, rg.DeepHead):
        pytest.importorskip("pytorch_metric_learning")
    calls = []
    assert rg.fit(method, X, y, progress=lambda *call: calls.append(call)) == rg.fit(method, X, y)
    done, totals = np.array(calls).T
    assert len(calls) > 2
    assert (np.diff(done) > 0).all()
    assert set(totals) == {done[-1]}


def test_a_dask_fit_reports_its_reading_and_then_its_method():
    shares = [done / total for done, total in calls_of(Erratic(), da.from_array(X, chunks=10), y)]
    assert shares == sorted(shares)
    assert sum(share < 0.5 for share in shares) >= 6
    assert shares[-3:] == [0.7, 0.8, 1]


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ValueError, StopIteration])
@pytest.mark.parametrize("method", [rg.Auto(), rg.LocalRGML(), rg.NCA()], ids=lambda m: type(m).__name__)
@pytest.mark.parametrize("table", [X, da.from_array(X, chunks=10)], ids=["array", "dask"])
def test_an_exception_in_the_callback_stops_the_fit_and_arrives_as_it_is(table, method, kind):
    calls, error = [], kind("enough")

    def interrupt(*call):
        calls.append(call)
        raise error

    with pytest.raises(kind, match=r"^enough$") as caught:
        rg.fit(method, table, y, progress=interrupt)
    assert (caught.value, len(calls)) == (error, 1)


def test_progress_must_be_callable():
    with pytest.raises(ValueError, match="progress must be a function"):
        rg.fit(Silent(), X, progress=True)
