import numpy as np

from rgml_numba.data.supervision.subsets import means_by_code


def test_class_means_are_weighted_and_exact_for_identical_rows():
    rng = np.random.default_rng(0)
    rows, codes, weights = rng.normal(size=(90, 4)), rng.integers(3, size=90), rng.random(90)
    rows[codes == 1] = same = rng.normal(size=4)
    means = means_by_code(rows, codes, weights)
    np.testing.assert_allclose(means, [np.average(rows[codes == k], 0, weights[codes == k]) for k in range(3)])
    np.testing.assert_array_equal(means[1], same)
