"""Rounding is not data: a fit gives it no weight, in whatever precision and container it comes."""

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks import data

X, Y = data.load("wine")
NEARLY_ONE = np.random.default_rng(0).dirichlet(np.ones(7), len(X)).astype(np.float32).sum(axis=1)
METHODS = [rg.RGML(), rg.RGML(rg.Gaussian(), ridge=0), rg.SCM(), rg.GMML(), rg.LFDA(), rg.NCA(), rg.Auto()]
FORMS = {
    "float32": lambda column: np.column_stack([X, column]).astype(np.float32),
    "widened": lambda column: np.column_stack([X, column]),
    "mixed frame": lambda column: pd.DataFrame(X).assign(last=column),
    "read from text": lambda column: np.column_stack([X, column.astype(str).astype(float)]),
}


@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [1e-12, 1, 3e4])
def test_a_column_that_is_constant_in_float32_gets_no_weight(method, form, size):
    column = NEARLY_ONE * np.float32(size)
    assert np.ptp(column) > 0
    model = rg.fit(method, FORMS[form](column), Y)
    assert model.set_aside.columns == (13,)
    assert not model.components[:, 13].any()


@pytest.mark.parametrize("method", [rg.RGML(), rg.SCM(), rg.RCA(), rg.GMML()], ids=repr)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float32, 273.15), (np.float16, 3)])
def test_a_dependence_that_holds_up_to_rounding_is_a_dependence(method, dtype, offset):
    exact = np.column_stack([X, X[:, 7] * 1.8 + X[:, 10] + offset])
    wanted, got = (
        rg.pair_distance(rg.fit(method, table, Y), table[1:], table[:-1])
        for table in (exact, exact.astype(dtype))
    )
    np.testing.assert_allclose(got / got.mean(), wanted / wanted.mean(), rtol=0.02)


def test_few_rows_and_many_fits_know_rounding_too():
    table = FORMS["float32"](NEARLY_ONE)
    assert not rg.fit(rg.RGML(), table[::15], Y[::15]).components[:, 13].any()
    assert not rg.fit_many(rg.RGML(), table, Y, [np.arange(178)] * 64)[0].components[:, 13].any()


@pytest.mark.parametrize("method", [rg.RGML(), rg.SCM()], ids=repr)
@pytest.mark.parametrize(
    "column",
    [1.7e9 + np.arange(178) % 7, 1e7 + np.arange(178) % 2, 1 + 1e-10 * np.sin(np.arange(178)), 1e-30 * Y],
    ids=["seconds", "codes", "fine", "tiny"],
)
def test_small_steps_that_float64_holds_are_data(method, column):
    assert rg.fit(method, np.column_stack([X, column]), Y).set_aside.columns == ()


@pytest.mark.parametrize("mark", [999999, 1e30])
def test_a_wild_row_does_not_make_the_others_rounding(mark):
    table = X.astype(np.float32)
    table[:2] = mark
    assert rg.fit(rg.RGML(), table, Y).set_aside == rg.SetAside(rows=(0, 1))


@pytest.mark.parametrize("digits", [9, 15, 16])
def test_a_constant_stays_one_in_however_many_digits_a_file_spells_it(digits):
    column = [float(f"{value:.{digits}g}") for value in NEARLY_ONE.tolist()]
    assert rg.fit(rg.RGML(), np.column_stack([X, column]), Y).set_aside.columns == (13,)
