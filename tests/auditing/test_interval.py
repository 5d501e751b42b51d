import numpy as np
import pytest
from scipy.special import expit

from rgml_numba.auditing.interval import Share, after_checks

N, BEFORE = 1000, Share(0.0, 0.02, 0.4)


def scene(seed):
    """Wrong labels with a higher doubt, which is far from calibrated and misses one in ten."""
    generator = np.random.default_rng(seed)
    wrong = generator.random(N) < generator.uniform(0.03, 0.3)
    seen = wrong & (generator.random(N) < 0.9)
    return generator, wrong, expit(generator.normal(-8 + generator.uniform(2, 7) * seen, 1.5))


@pytest.mark.parametrize(("worst", "random"), [(100, 0), (90, 30), (0, 100)])
def test_the_interval_holds_the_truth_however_the_rows_were_chosen(worst, random):
    held, widths = [], []
    for seed in range(20):
        generator, wrong, doubt = scene(seed)
        checked = np.isin(np.arange(N), [*np.argsort(-doubt)[:worst], *generator.choice(N, random)])
        low, estimate, high = after_checks(BEFORE, doubt, checked, checked & wrong)
        assert (checked & wrong).mean() <= low <= estimate <= high <= 1 - (checked & ~wrong).mean()
        held.append(low <= wrong.mean() <= high)
        widths.append(high - low)
    assert np.mean(held) >= 0.9
    assert np.mean(widths) < BEFORE.high * (0.6 if random else 0.8)


def test_checking_every_row_leaves_no_doubt():
    _, wrong, doubt = scene(0)
    assert after_checks(BEFORE, doubt, np.ones(N, bool), wrong) == (wrong.mean(),) * 3


def test_checks_overrule_a_model_that_saw_nothing():
    checked, wrong = np.arange(N) < 200, np.arange(N) % 4 == 0
    low, _, high = after_checks(Share(0, 0, 0.02), np.zeros(N), checked, checked & wrong)
    assert 0.05 < low < 0.25 < high
