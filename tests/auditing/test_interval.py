import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import hypergeom

import rgml_numba as rg
from rgml_numba.auditing.interval import Checks, bounds_on_wrong, most_marked, random_order

N, NO_ROWS = 1000, np.empty(0, np.int64)
ROWS = np.arange(N)


def scene(seed):
    """Labels that are wrong at random, on the hard rows, and in a segment that the model has learned."""
    generator = np.random.default_rng(seed)
    uniform, human, systematic = generator.uniform(0.01, 0.3) * generator.dirichlet(np.full(3, 0.5))
    margin, hidden = generator.normal(3, 2, N), systematic > ROWS / N
    seen = (generator.random(N) < uniform) | (margin <= np.quantile(margin, human))
    doubt = expit(np.where(seen, margin - 2, -margin) * ~hidden - 6 * hidden)
    return generator, generator.permutation(N), seen | hidden, doubt


def bounds(order, doubt, wrong, answered, unsure=False, declared=0):
    sure = answered & ~np.asarray(unsure)
    return bounds_on_wrong(order, declared, doubt, Checks(sure & wrong, sure & ~wrong, ROWS < 0, answered))


def reviewed(habit, generator, order, wrong, doubt):
    """The rows that are answered, and those of them that are unsure."""
    answered = np.isin(ROWS, np.argsort(-doubt)[:100])
    if habit == "confirms easy rows":
        answered |= ~wrong & (generator.random(N) < 0.7)
    if habit == "corrects known mistakes":
        answered |= wrong & (generator.random(N) < 0.7)
    answered[order[~answered[order]][:100]] = True
    hard = wrong & (generator.random(N) < 0.5)
    return answered & ~(hard & (habit == "skips hard rows")), hard & (habit == "is unsure of hard rows")


@pytest.mark.parametrize(
    "habit",
    [
        "as advised",
        "confirms easy rows",
        "corrects known mistakes",
        "skips hard rows",
        "is unsure of hard rows",
    ],
)
def test_the_interval_holds_whatever_the_mistakes_and_the_reviewer(habit):
    held, widths = [], []
    for seed in range(200):
        generator, order, wrong, doubt = scene(seed)
        low, high = bounds(order, doubt, wrong, *reviewed(habit, generator, order, wrong, doubt)).interval
        held.append(low <= wrong.sum() <= high)
        widths.append((high - low) / N)
    assert np.mean(held) >= 0.93
    assert np.median(widths) < (0.2 if "hard" in habit else 0.14)  # a plain sample of 100 gives 0.14


@pytest.mark.parametrize(
    ("n", "drawn", "seen"), [(1000, 100, 0), (1000, 100, 7), (40, 39, 3), (10**7, 500, 499)]
)
def test_the_bound_is_that_of_the_hypergeometric_law(n, drawn, seen):
    most = most_marked(n, drawn, seen)
    assert hypergeom.cdf(seen, n, most, drawn) > 0.025 >= hypergeom.cdf(seen, n, most + 1, drawn)


def test_rows_of_the_users_choice_bound_nothing_but_themselves():
    _, order, wrong, doubt = scene(0)
    answered = np.isin(ROWS, np.argsort(-doubt)[:200])
    found = bounds(order, doubt, wrong, answered)
    assert found.interval == ((answered & wrong).sum(), N - (answered & ~wrong).sum())
    assert not len(found.sample)


def test_a_sample_counts_when_most_rows_were_checked_before_it():
    order, answered = np.random.default_rng(0).permutation(N), ROWS >= 100
    assert bounds(order, np.zeros(N), ROWS < 0, answered).interval == (0, 100)
    answered[order[~answered[order]][:20]] = True
    assert bounds(order, np.zeros(N), ROWS < 0, answered).interval[1] < 30


def test_checking_every_row_leaves_no_doubt():
    _, order, wrong, doubt = scene(0)
    found = bounds(order, doubt, wrong, ROWS >= 0)
    assert (found.interval, found.checks_to_halve) == ((wrong.sum(), wrong.sum()), None)


def test_a_list_that_was_checked_to_its_end_adds_nothing_to_the_width():
    order, wrong = np.random.default_rng(0).permutation(N), ROWS < 200
    low, high = bounds(order, 1.0 * wrong, wrong, wrong | np.isin(ROWS, order[:100])).interval
    assert low == 200 < high < 240


def test_the_advised_checks_halve_the_interval():
    ratios = []
    for seed in range(30):
        generator, order, wrong, doubt = scene(seed)
        answered = reviewed("as advised", generator, order, wrong, doubt)[0]
        before = bounds(order, doubt, wrong, answered)
        answered[order[~answered[order]][: before.checks_to_halve]] = True
        ratios.append(np.ptp(bounds(order, doubt, wrong, answered).interval) / np.ptp(before.interval))
    assert np.median(ratios) == pytest.approx(0.5, abs=0.05)


def test_the_order_never_changes_and_ignores_the_names_of_the_classes():
    """Reviews that are under way rely on it."""
    given = np.arange(10) % 3
    assert (
        random_order(given, NO_ROWS).tolist()
        == random_order(2 - given, NO_ROWS).tolist()
        == [5, 2, 4, 1, 0, 7, 6, 9, 8, 3]
    )


def learned_mistake(n=600):
    """A table, its true and given labels, and predictions that are as sure of the mistakes as of the rest."""
    X = np.random.default_rng(0).normal(size=(n, 2))
    truth = (X[:, 0] > 0).astype(int)
    given = np.where(X[:, 1] > 0.8, 0, truth)
    chance = expit(4 * np.minimum(X[:, 0], 0.8 - X[:, 1]) + np.random.default_rng(1).normal(size=n))
    return X, truth, given, rg.Predictions(np.c_[1 - chance, chance], [0, 1])


def test_a_mistake_that_the_model_has_learned_is_in_the_interval_of_every_round():
    X, truth, given, model = learned_mistake()
    audit, verified, widths = rg.audit(model, X, given), {}, []
    for turn in range(3):
        verified |= {row: truth[row] for row in rg.next_review(audit, 80, turn)}
        audit = rg.audit(model, X, given, verified=verified, seed=turn)
        assert audit.noise_interval[0] <= np.mean(given != truth) <= audit.noise_interval[1]
        widths.append(np.ptp(audit.noise_interval))
    assert widths[2] < 0.6 * widths[0]
    assert audit.noise_rate == pytest.approx(np.mean(given != truth), abs=0.04)
    assert f"About {audit.checks_to_halve} more random checks would halve" in str(audit)


def test_labels_that_were_corrected_in_place_give_no_all_clear():
    X, truth, given, model = learned_mistake()
    rows = rg.next_review(rg.audit(model, X, given), 200, random=1)
    given[rows] = truth[rows]
    audit = rg.audit(model, X, given, verified={row: truth[row] for row in rows})
    assert audit.noise_interval[1] > 0.5
    assert "No check counts as random" in str(audit)


def test_a_sample_of_your_own_counts_once_it_is_named():
    X, truth, given, model = learned_mistake()
    rows = np.random.default_rng(2).choice(len(X), 150, replace=False)
    verified = {row: truth[row] for row in rows[1:]}
    named, unnamed = (rg.audit(model, X, given, verified=verified, sample=each) for each in (rows, None))
    assert named.noise_interval[0] < np.mean(given != truth) < named.noise_interval[1] < 0.2
    assert unnamed.noise_interval[1] > 0.7
    assert rg.next_review(named, 1, random=1).tolist() == [rows[0]]
    assert "skipped among those: 1." in str(named)


@pytest.mark.parametrize("action", rg.Action)
def test_setting_the_wrong_rows_aside_gives_no_all_clear(action):
    X, truth, given, model = learned_mistake()
    rows, wrong = rg.next_review(rg.audit(model, X, given), 200, random=1), given != truth
    audit = rg.audit(model, X, given, verified={row: action if wrong[row] else truth[row] for row in rows})
    assert audit.noise_interval[0] == 0 < np.delete(wrong, audit.removed).mean() < audit.noise_interval[1] < 0.2


@pytest.mark.parametrize("gone", ["wrong rows", "right rows", "any rows"])
def test_the_interval_holds_when_unchecked_rows_are_removed_after_the_draw(gone):
    X, truth, given, model = learned_mistake()
    rows, wrong = rg.next_review(rg.audit(model, X, given), 150, random=1), given != truth
    removed = {
        "wrong rows": wrong,
        "right rows": ~wrong & (X[:, 1] < 0),
        "any rows": np.arange(len(X)) % 3 == 0,
    }
    verified = dict.fromkeys(np.flatnonzero(removed[gone]), rg.Action.REMOVE) | {
        row: truth[row] for row in rows
    }
    audit = rg.audit(model, X, given, verified=verified)
    assert audit.noise_interval[0] <= np.delete(wrong, audit.removed).mean() <= audit.noise_interval[1] < 0.3


def test_a_small_sample_with_no_mistake_promises_no_quick_halving():
    ratios, doubt, wrong = [], np.zeros(N), ROWS < 50
    for seed in range(40):
        order = np.random.default_rng(seed).permutation(N)
        before = bounds(order, doubt, wrong, np.isin(ROWS, order[:20]))
        if before.interval[0] == 0:
            after = bounds(order, doubt, wrong, np.isin(ROWS, order[: 20 + before.checks_to_halve]))
            ratios.append(np.ptp(after.interval) / np.ptp(before.interval))
    assert 0.4 < np.median(ratios) < 0.6


def test_mistakes_that_the_ranking_cannot_find_do_not_lengthen_the_list():
    generator, truth = np.random.default_rng(0), np.arange(2000) % 2
    X, chance = generator.normal(size=(2000, 2)), expit(generator.normal(8 * truth - 4, 2.5))
    given = rg.evaluation.mislabel(truth, 0.04)
    model, lengths = rg.Predictions(np.c_[1 - chance, chance], [0, 1]), []
    first = rg.audit(model, X, given)
    for _ in range(8):
        hidden = np.where(generator.random(2000) < 0.06, 1 - truth, truth)
        verified = {row: hidden[row] for row in rg.next_review(first, 150, random=1)}
        lengths.append(len(rg.audit(model, X, given, verified=verified).doubtful))
    assert len(first.doubtful) / 2 < min(lengths) <= max(lengths) < 1.5 * len(first.doubtful)


def test_the_summary_gives_the_share_as_given_and_that_which_is_left():
    X, truth, given, model = learned_mistake()
    verified = {row: truth[row] for row in rg.next_review(rg.audit(model, X, given), 300, random=1)}
    audit = rg.audit(model, X, given, verified=verified)
    mended = (given != truth)[[*verified]].sum() / len(X)
    for line, title, less in zip(
        str(audit).splitlines()[1:], ("as given", "after the corrections"), (0, mended), strict=False
    ):
        low, high, rate = (f"{share - less:.1%}" for share in (*audit.noise_interval, audit.noise_rate))
        assert line == f"Share wrong {title}: {low} to {high} (a 95% interval; the estimate is {rate})."
