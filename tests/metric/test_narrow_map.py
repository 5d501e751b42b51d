import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.metric import linear

LAYOUTS = [np.asarray, np.asfortranarray, np.float32, lambda X: X[::-2, ::-1], lambda X: X.astype(">f8")]


@pytest.fixture(autouse=True, params=[0, np.inf], ids=["compiled", "BLAS"])
def engine(request, monkeypatch):
    monkeypatch.setattr(linear, "_WORTH_COMPILING", request.param)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p", "d"), [(3, 2, 2), (101, 7, 1), (64, 1, 6), (30_001, 20, 20), (99, 33, 45)])
def test_the_map_equals_its_formula(n, p, d, layout):
    rng = np.random.default_rng(0)
    X, metric = layout(1e6 + rng.normal(size=(n, p))), rg.Metric(rng.normal(size=(d, p)), np.full(p, 1e6))
    np.testing.assert_allclose(rg.transform(metric, X), (X - metric.offset) @ metric.components.T, atol=1e-13)


@pytest.mark.parametrize("row", [0, 50, 99])
@pytest.mark.parametrize(
    ("cell", "cause"), [(np.nan, "X holds NaN"), (np.inf, "X holds infinity"), (1e308, "too large.* infinity")]
)
def test_a_bad_cell_of_a_memory_map_is_named_even_if_it_has_no_weight(row, cell, cause, tmp_path):
    X = np.memmap(tmp_path / "X", float, "w+", shape=(100, 2))
    X[row, 1] = cell
    with pytest.raises(ValueError, match=f"{cause} at row {row}"):
        rg.transform(rg.Metric([[1.0, 10.0 * np.isfinite(cell)]], [0, 0]), X)


def test_rows_whose_squares_overflow_are_mapped():
    assert (rg.transform(rg.Metric([[1.0]], [0.0]), np.full((40, 1), 1e308)) == 1e308).all()
