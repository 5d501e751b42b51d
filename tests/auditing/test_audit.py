import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.evaluation import mislabel

X, TRUTH = load("wine")
GIVEN = mislabel(TRUTH, 0.1)
WRONG = GIVEN != TRUTH


@pytest.fixture(scope="module")
def first():
    return rg.audit(rg.NoiseAware(), X, GIVEN)


def test_the_wrong_labels_are_listed_with_their_right_ones(first):
    assert WRONG[first.doubtful].sum() >= 16
    assert len(first.doubtful) <= 22
    assert (first.suggested == TRUTH)[first.doubtful[:15]].all()
    assert first.model_interval[0] <= WRONG.mean() <= first.model_interval[1] < 0.25
    assert first.noise_rate == pytest.approx(0.1, abs=0.03)


def test_the_fields_agree_with_one_another(first):
    assert sorted(first.order) == [*range(len(X))]
    assert (np.diff(first.trust[first.order]) >= 0).all()
    assert (first.doubtful == first.order[: len(first.doubtful)]).all()
    assert (first.suggested != GIVEN).sum() == len(first.doubtful)
    np.testing.assert_allclose(first.confusion.sum(axis=1), np.ones(3))
    assert (first.duplicates, first.outliers.size, first.trust.flags.writeable) == ((), 0, False)


def test_the_model_is_the_one_that_fit_gives(first):
    fitted = rg.fit(rg.NoiseAware(), X, GIVEN)
    np.testing.assert_array_equal(rg.predict_proba(first.model, X), rg.predict_proba(fitted, X))


def test_a_clean_table_gets_a_short_list_and_no_all_clear():
    found = rg.audit(rg.NoiseAware(), X, TRUTH)
    assert len(found.doubtful) < 0.02 * len(X)
    assert found.noise_interval == (0, 1)
    assert "no upper limit" in str(found)
    assert "95%" not in str(found)


def test_checked_labels_are_trusted_and_narrow_the_interval(first):
    rows = rg.next_review(first, 40)
    verified = {row: TRUTH[row] for row in rows}
    second = rg.audit(rg.NoiseAware(), X, GIVEN, verified=verified)
    np.testing.assert_array_equal(second.trust[rows], ~WRONG[rows])
    np.testing.assert_array_equal(second.suggested[rows], TRUTH[rows])
    assert verified.keys().isdisjoint(second.doubtful)
    assert sorted([*rg.next_review(second, 1000), *rows]) == [*range(len(X))]
    assert second.noise_interval[0] <= WRONG.mean() <= second.noise_interval[1]
    assert np.ptp(second.noise_interval) < np.ptp(first.noise_interval) / 2


def test_the_next_review_is_the_worst_rows_and_some_random_ones(first):
    rows = rg.next_review(first, 40)
    assert len({*rows}) == 40
    assert {*first.doubtful} < {*rows} != {*first.order[:40]}
    assert rows.tolist() == rg.next_review(first, 40).tolist() != rg.next_review(first, 40, seed=1).tolist()
    assert rg.next_review(first, 40, random=0).tolist() == first.order[:40].tolist()
    assert rg.next_review(first, 0).size == 0


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_copies_do_not_vouch_for_one_another(jitter):
    copies = X + jitter * X.std(axis=0) * np.random.default_rng(0).standard_normal(X.shape)
    labels = np.r_[GIVEN, GIVEN]
    labels[odd := np.flatnonzero(~WRONG)[0]] = 2
    found = rg.audit(rg.NoiseAware(), np.r_[X, copies], labels)
    assert np.r_[WRONG, WRONG][found.doubtful].sum() >= 28
    assert len(found.duplicates) == len(X)
    assert (
        [rows.tolist() for rows in found.conflicts] == [found.duplicates[0].tolist()] == [[odd, odd + len(X)]]
    )


def test_a_group_does_not_vouch_for_itself():
    generator = np.random.default_rng(0)
    patients, classes = np.repeat(np.arange(30), 6), np.arange(30) % 2
    traits = np.column_stack([4 * classes, 3 * generator.standard_normal((30, 8))])
    visits = traits[patients] + generator.standard_normal((180, 9))
    labels = np.where(patients < 3, 1 - classes[patients], classes[patients])
    together, apart = (rg.audit(rg.NoiseAware(), visits, labels, groups=g) for g in (patients, None))
    assert together.trust[:18].mean() < 0.5 < apart.trust[:18].mean()


def test_a_new_batch_is_judged_by_the_model_and_an_unknown_label_is_wrong():
    model, labels = rg.fit(rg.NoiseAware(), X[::2], TRUTH[::2]), TRUTH[1::2].copy()
    labels[[3, 80, 40]] = 2, 0, 7
    with pytest.warns(rg.DataWarning, match="does not know: 7"):
        found = rg.audit(model, X[1::2], labels)
    assert found.model is model
    assert (found.order[0], found.trust[40], found.given[40]) == (40, 0, 7)
    assert sorted(found.doubtful[:3]) == [3, 40, 80]
    assert found.suggested[[3, 80, 40]].tolist() == [0, 2, 1]
    assert rg.audit(model, X[1:2], [2]).doubtful.tolist() == [0]
    with pytest.raises(ValueError, match="does not know: 'a'"):
        rg.audit(model, X[:2], ["a", "a"])


def test_a_mixed_frame_may_have_rows_with_no_label(tmp_path):
    frame = pd.DataFrame(X[:, :7]).assign(tint=np.where(X[:, 9] > 4, "dark", "pale"), proline=X[:, 12])
    frame.loc[::9, "proline"] = np.nan
    labels = np.array([*"abc"], object)[TRUTH]
    labels[[0, 1, 2, 170]] = None, None, "c", None
    found = rg.audit(rg.NoiseAware(), frame, labels, verified={1: "a"})
    assert (found.order[0], found.order[-3:].tolist()) == (2, [0, 1, 170])
    assert found.suggested[[0, 1, 2, 170]].tolist() == [*"aaac"]
    assert np.isnan(found.trust).sum() == 3
    assert len(rg.next_review(found, 1000)) == len(X) - 3
    rg.save(found.model, tmp_path / "model.rgml")
    assert rg.predict(rg.load(tmp_path / "model.rgml"), frame[:3]).tolist() == [*"aaa"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": rg.RGML()}, "not a RGML"),
        ({"y": GIVEN[1:]}, "178 rows"),
        ({"y": [None] * len(X)}, "no labelled row"),
        ({"y": rg.Annotations([[0, 1]])}, "178 rows"),
        ({"verified": [1, 2]}, "must map"),
        ({"verified": {178: 0}}, "row 178"),
        ({"verified": {-1: 0}}, "row -1"),
        ({"verified": {5: "0"}}, "row 5 the label '0'"),
        ({"verified": {5: "unsure"}}, "rg.Action.UNSURE"),
        ({"verified": dict.fromkeys(range(178), rg.Action.REMOVE)}, "removes every row"),
        ({"sample": [178]}, "sample names row 178"),
        ({"sample": 50}, "sample must list"),
        ({"groups": "patient"}, "one value for each"),
        ({"groups": np.zeros(len(X))}, "one group"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        rg.audit(**{"method": rg.NoiseAware(), "X": X, "y": GIVEN} | arguments)


def test_labels_and_checks_match_a_class_whatever_their_spaces():
    names = np.array(["wet", "dry ", "s\u00e9c"])
    model, padded = rg.fit(rg.NoiseAware(), X, names[TRUTH]), np.array([" wet", "dry", "se\u0301c"])
    tidy, untidy = (rg.audit(model, X, each[GIVEN], verified={0: each[1]}) for each in (names, padded))
    assert tidy == untidy
    assert untidy.suggested[0] == "dry "


def test_an_unsure_row_teaches_nothing_and_is_not_asked_about_again(first):
    rows = rg.next_review(first, 30)[[0, 5, -1]]
    found = rg.audit(rg.NoiseAware(), X, GIVEN, verified=dict.fromkeys(rows, rg.Action.UNSURE))
    np.testing.assert_array_equal(found.trust, first.trust)
    assert found.doubtful.tolist() == [row for row in first.doubtful if row not in rows]
    assert sorted([*rg.next_review(found, 1000), *found.unsure]) == [*range(len(X))]
    assert (found.verified.size, found.unsure.tolist()) == (0, sorted(rows))


def test_removed_rows_are_left_out_and_the_others_keep_their_numbers(first):
    table, labels = np.r_[X[[0, 1]] * [[1], [50]], X], np.r_[2, 2, GIVEN]
    found = rg.audit(rg.NoiseAware(), table, labels, verified=dict.fromkeys([0, 1], rg.Action.REMOVE))
    np.testing.assert_array_equal(found.trust, np.r_[np.nan, np.nan, first.trust])
    np.testing.assert_array_equal(found.doubtful, first.doubtful + 2)
    assert (found.duplicates, found.outliers.size, found.order[-2:].tolist()) == ((), 0, [0, 1])
    assert (found.noise_rate, found.noise_interval) == (first.noise_rate, first.noise_interval)
    assert sorted(rg.next_review(found, 1000)) == [*range(2, len(table))]
    assert "Removed: 2 rows" in str(found)
    assert "no label" not in str(found)


def test_the_frame_has_a_line_for_each_row():
    verified = {3: TRUTH[3], 4: rg.Action.UNSURE, 5: rg.Action.REMOVE}
    found = rg.audit(rg.NoiseAware(), np.r_[X, X[:1]], [*GIVEN, 2], verified=verified)
    frame = found.to_frame()
    assert frame.sort_values("rank").index.tolist() == found.order.tolist()
    assert frame.trust.equals(pd.Series(found.trust))
    marked = {name: frame.index[frame[name]].tolist() for name in ("verified", "unsure", "removed", "conflict")}
    assert marked == {"verified": [3], "unsure": [4], "removed": [5], "conflict": [0, 178]}
    assert frame.duplicate_set.dropna().to_dict() == {0: 0, 178: 0}
    frame.loc[0, "trust"] = 2
    assert found.trust[0] <= 1


def test_an_uncertain_outcome_is_named_and_its_list_follows_the_checks(first):
    generator = np.random.default_rng(0)
    table = generator.normal(size=(800, 3))
    outcome = table[:, 0] + generator.logistic(0, 0.6, 800) > 0.5
    before = rg.audit(rg.NoiseAware(), table, outcome)
    assert "uncertain outcome" in str(before)
    assert "uncertain outcome" not in str(first)
    np.testing.assert_array_equal(before.suggested != outcome, before.trust <= 0.5)
    assert (before.alternative != outcome).all()
    right, wrong = (
        rg.audit(rg.NoiseAware(), table, outcome, verified={row: y[row] for row in before.order[:30]})
        for y in (outcome, ~outcome)
    )
    assert len(right.doubtful) < 10 < 80 < min(len(before.doubtful), len(wrong.doubtful))
    assert right.noise_rate < before.noise_rate < wrong.noise_rate


@pytest.mark.parametrize(("products", "rows"), [(30, 300), (3, 300), (3, 12), (150, 300)])
def test_the_sales_of_one_product_are_no_copies_and_are_not_doubted(products, rows):
    product = np.arange(rows) % products
    found = rg.audit(rg.NoiseAware(), pd.DataFrame({"product": [f"p{k}" for k in product]}), product % 3)
    assert (found.doubtful.size, found.duplicates) == (0, ())


def test_among_products_a_wrong_label_is_found_and_one_sold_once_is_not_judged():
    product = np.r_[np.arange(300) % 30, 30:60]
    labels = (product + (np.arange(330) < 10)) % 3
    found = rg.audit(rg.NoiseAware(), pd.DataFrame({"product": [f"p{k}" for k in product]}), labels)
    assert (sorted(found.doubtful), found.unjudged.tolist()) == ([*range(10)], [*range(300, 330)])


def test_a_class_that_lies_in_one_group_is_not_judged():
    found = rg.audit(rg.NoiseAware(), X, GIVEN, groups=np.where(TRUTH == 1, -1, np.arange(len(X))))
    assert found.unjudged.tolist() == np.flatnonzero(TRUTH == 1).tolist()
    np.testing.assert_allclose(found.trust[found.unjudged], 1 - found.noise_rate)
    assert (np.diff(found.trust[found.order]) >= 0).all()
    assert (found.suggested == GIVEN)[found.unjudged].all()
    assert WRONG[found.doubtful].mean() > 0.8
    assert "Not judged: 71 rows on which the model has no evidence" in str(found)


@pytest.mark.parametrize(("labels", "groups"), [(GIVEN, TRUTH), (np.arange(len(X)) % 2, None)])
def test_with_no_evidence_nothing_is_doubted_and_random_checks_still_count(labels, groups):
    found = rg.audit(rg.NoiseAware(), X, labels, groups=groups)
    assert (len(found.unjudged), found.doubtful.size, found.noise_interval) == (len(X), 0, (0, 1))
    assert str(found).startswith("No label could be judged by the model.\n")
    assert 0.5 < found.trust.min() <= found.trust.max() < 1
    verified = {row: labels[row] for row in rg.next_review(found, 60)}
    assert rg.audit(rg.NoiseAware(), X, labels, groups=groups, verified=verified).noise_interval[1] < 0.06
