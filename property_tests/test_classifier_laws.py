import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import approx_fprime
from scipy.special import softmax

import rgml_numba as rg
from rgml_numba.classifier.blend import Prior, blend_cost
from rgml_numba.classifier.experts.centres import log_student, memberships
from rgml_numba.classifier.experts.shapes import Shapes, shape_evidence
from rgml_numba.classifier.noise import given_label

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(2, 6), st.floats(1e-4, 0.45))
def test_the_verdict_is_bayes_rule(seed, classes, noise):
    rng = np.random.default_rng(seed)
    probabilities, codes = softmax(5 * rng.normal(size=(9, classes)), axis=1), rng.integers(classes, size=9)
    strays = noise / (classes - 1) * rng.uniform(0.01, 1, classes)
    transitions = strays * (1 - np.eye(classes))
    transitions += np.diag(1 - transitions.sum(axis=1))
    joint = probabilities * transitions.T[codes]
    posterior, trust, likelihoods = given_label(probabilities, codes, strays)
    assert likelihoods == pytest.approx(joint.sum(axis=1))
    assert posterior == pytest.approx(joint / likelihoods[:, None])
    assert np.array_equal(trust, posterior[np.arange(9), codes])


@given(seeds, st.integers(2, 5))
def test_the_blends_gradient_matches_finite_differences(seed, classes):
    rng = np.random.default_rng(seed)
    evidence, codes = rng.normal(size=(3, 20, classes)), rng.integers(classes, size=20)
    prior = Prior(
        np.array([0.2, 0.3, 0.5]), softmax(rng.normal(size=classes)), rng.uniform(0.1, 1, classes), 0.7
    )
    x = rng.uniform(0.1, 0.4, 3 + classes + 1)
    expected = approx_fprime(x, lambda x: blend_cost(x, prior, evidence, codes)[0])
    assert blend_cost(x, prior, evidence, codes)[1] == pytest.approx(expected, abs=1e-4)


@given(seeds, st.integers(1, 5))
def test_leaving_a_row_out_of_a_shape_equals_fitting_without_it(seed, p):
    rng = np.random.default_rng(seed)
    rows, trust = rng.normal(size=(12, p)), rng.uniform(0.2, 1, 12)

    def gaussian(rows, trust):
        mean, mass = trust @ rows / trust.sum(), trust.sum() + 2
        return mean, ((rows - mean).T * trust @ (rows - mean) + 2 * np.eye(p)) / mass, mass

    mean, scatter, mass = gaussian(rows, trust)
    whitening, log_det = np.linalg.cholesky(np.linalg.inv(scatter)), np.linalg.slogdet(scatter)[1]
    shapes = Shapes(*(np.array([part]) for part in (mean, whitening, log_det, mass)))
    found = shape_evidence(shapes, rows, memberships(np.zeros(12, int), trust, 1))[0, 0]

    mean, scatter, _ = gaussian(rows[1:], trust[1:])
    square = (rows[0] - mean) @ np.linalg.solve(scatter, rows[0] - mean)
    assert found == pytest.approx(log_student(square, p) - np.linalg.slogdet(scatter)[1] / 2)


@given(st.data(), st.integers(3, 14), st.integers(1, 4))
def test_any_small_table_gives_probabilities_or_a_clear_error(data, n, p):
    X = data.draw(
        arrays(float, (n, p), elements=st.sampled_from([0, 1, 2, -3.5, 1e-3, 1e7]), fill=st.nothing())
    )
    y = data.draw(arrays(int, n, elements=st.integers(0, 3), fill=st.nothing()))
    try:
        model = rg.fit(rg.NoiseAware(), X, y)
    except ValueError as error:
        cause = str(error)
    else:
        assert rg.predict_proba(model, X).sum(axis=1) == pytest.approx(1)
        assert ((model.label_trust >= 0) & (model.label_trust <= 1)).all()
        return
    assert any(known in cause for known in ("one class", "no usable pair", "constant")), cause
