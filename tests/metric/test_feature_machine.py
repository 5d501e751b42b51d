import numpy as np
import pytest
from scipy.spatial.distance import cdist

from rgml_numba.metric import feature_machine


@pytest.mark.parametrize("count", [1, 12], ids=["few targets", "many"])
def test_the_gradients_are_those_of_the_regression(count):
    rng = np.random.default_rng(0)
    rows, targets, weights = rng.normal(size=(30, 3)), rng.normal(size=(30, count)), rng.uniform(0.5, 2, 30)

    def kernel(points):
        return np.exp(-np.sqrt(cdist(points, rows, "sqeuclidean") + feature_machine._ROUNDED_TIP))

    loads = np.linalg.solve(kernel(rows) + np.diag(0.1 / weights), targets)
    slopes = np.array([(kernel(rows + step) - kernel(rows - step)) @ loads / 2e-6 for step in 1e-6 * np.eye(3)])
    products = np.einsum("aic,bic,i->iab", slopes, slopes, weights)
    problem = rows, targets, weights, 0.1
    assert feature_machine.gradient_products(*problem) == pytest.approx(products.sum(axis=0), rel=1e-5)
    assert feature_machine.gradient_squares(*problem, 7) == pytest.approx(products[:7].sum(axis=0).diagonal())
