import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

import rgml_numba as rg


def make_birds(n=150):
    r = np.random.default_rng(0)
    kind = r.integers(0, 3, n)
    return pd.DataFrame(
        {
            "id": [f"b{row:03}" for row in range(n)],
            "beak": np.where(r.random(n) < 0.1, np.nan, (40 + 8 * kind + r.normal(size=n)).round(2)),
            "mass": (4000 + 300 * r.normal(size=n)).round(1),
            "island": r.choice(["Biscoe", "Dream", "Torgersen", None], n),
            "ringed": r.random(n) < 0.5,
            "seen": pd.Timestamp("2021-01-01") + pd.to_timedelta(r.integers(0, 700, n), "D"),
            "kind": np.array(["adelie", "chinstrap", "gentoo"])[kind],
        }
    )


BIRDS = make_birds()
FEATURES = BIRDS.drop(columns=["id", "kind"])


@pytest.fixture
def rgml(rgml):
    BIRDS.to_csv("birds.csv", index=False)
    return rgml


def table(result):
    return pd.read_csv(io.StringIO(result[0]))


def coordinates(result):
    return table(result).filter(regex=r"^z\d").to_numpy()


def report(result):
    return json.loads(result[0])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_mixed_file_gives_the_model_that_its_frame_does(rgml, suffix):
    getattr(BIRDS, "to_" + suffix.replace("xlsx", "excel"))(f"birds.{suffix}", index=False)
    found = report(rgml(f"fit birds.{suffix} --label kind -o m --json --no-score"))
    assert [*found["kinds"].values()] == ["number", "number", "category", "number", "date"]
    expected = rg.transform(rg.fit(rg.RGML(), FEATURES, BIRDS["kind"]), FEATURES)
    np.testing.assert_allclose(coordinates(rgml("transform m birds.csv")), expected, atol=1e-8)
    np.testing.assert_allclose(rg.transform(rg.load("m"), BIRDS), expected, atol=1e-8)


@pytest.mark.parametrize("missing", ["", "--missing impute"])
@pytest.mark.parametrize(
    "training", [BIRDS, BIRDS[["beak", "mass", "kind"]].dropna()], ids=["mixed", "complete"]
)
def test_a_row_gives_the_same_result_in_any_batch(rgml, training, missing):
    training.to_csv("train.csv", index=False)
    rgml(f"fit train.csv --label kind -o m --no-score {missing}")
    whole = coordinates(rgml(f"transform m birds.csv {missing}"))
    for row in 0, BIRDS["beak"].isna().argmax(), BIRDS["island"].isna().argmax():
        BIRDS.iloc[[row]].to_csv("one.csv", index=False)
        np.testing.assert_allclose(
            coordinates(rgml(f"transform m one.csv {missing}")), whole[[row]], atol=1e-10
        )


def test_a_model_of_an_array_fills_gaps_from_its_training_rows(rgml):
    X = BIRDS[["beak", "mass"]].dropna()
    rg.save(model := rg.fit(rg.RGML(), X.to_numpy(), BIRDS["kind"][X.index].to_numpy()), "m")
    Path("new.csv").write_text("beak,mass\n,4100.5\n99.5,3000\n")
    assert "line 2, column 'beak'" in rgml("transform m new.csv", status=2)[1]
    expected = rg.transform(model, [[X["beak"].mean(), 4100.5], [99.5, 3000]])
    np.testing.assert_allclose(coordinates(rgml("transform m new.csv --missing impute")), expected, atol=1e-9)


def test_missing_refuses_drops_or_fills_without_a_mark(rgml):
    fit = "fit birds.csv --label kind -o m --no-score --json"
    line = BIRDS.isna().any(axis=1).argmax() + 2
    assert f"line {line}, column" in rgml(f"{fit} --missing refuse", status=2)[1]
    assert report(rgml(f"{fit} --missing drop"))["rows"] == len(BIRDS.dropna())
    rgml(f"{fit} --missing impute")
    assert rg.load("m").schema.sources.count("beak") == 1
    rgml(fit)
    assert rg.load("m").schema.sources.count("beak") == 2


def test_options_make_categories_of_numbers_and_features_of_text(rgml):
    words = {"adelie": "small and black", "chinstrap": "a strap under its chin", "gentoo": "a red beak"}
    notes = [f"bird {row} has {words[kind]}" for row, kind in enumerate(BIRDS["kind"])]
    BIRDS.assign(nest=np.arange(150) % 4, note=notes).to_csv("birds.csv", index=False)
    fit = "fit birds.csv --label kind -o m --no-score --json"
    assert "'note' (--text uses it)" in rgml(fit)[1]
    kinds = report(rgml(f"{fit} --category nest --text note"))["kinds"]
    assert (kinds["nest"], kinds["note"]) == ("category", "text")
    assert table(rgml("similar m birds.csv -k 1"))["query note"].tolist() == notes


def test_guards_are_notices_given_once_however_many_chunks(rgml):
    BIRDS.assign(alias=BIRDS["kind"].str[0]).to_csv("leaky.csv", index=False)
    assert rgml("fit leaky.csv --label kind -o m")[1].count("'alias' alone gives the label away") == 1
    rgml("fit birds.csv --label kind -o m --no-score")
    BIRDS.assign(mass=BIRDS["mass"] / 1000, island="Atlantis").to_csv("later.csv", index=False)
    notices = rgml("transform m later.csv --chunk-rows 50")[1]
    assert (notices.count("'mass' lies far"), notices.lower().count("atlantis")) == (1, 1)


@pytest.mark.parametrize("typed", ["Dream.", " DREAM ", "Ｄｒｅａｍ"])
def test_a_level_as_people_type_it_is_the_same_level(rgml, typed):
    rgml("fit birds.csv --label kind -o m --no-score")
    BIRDS.replace("Dream", typed).to_csv("typed.csv", index=False)
    assert rgml("transform m typed.csv") == rgml("transform m birds.csv")


def test_an_error_of_the_schema_names_the_line_and_the_column(rgml):
    rgml("fit birds.csv --label kind -o m --no-score")
    BIRDS.assign(seen=BIRDS["seen"].astype(str).where(BIRDS.index != 70, "soon")).to_csv("bad.csv", index=False)
    assert "row 72, column 'seen'" in rgml("transform m bad.csv --chunk-rows 50", status=2)[1]


def test_the_report_names_what_matters_and_scores_rows_that_were_held_out(rgml):
    complete = BIRDS[["beak", "mass", "kind"]].dropna()
    complete.assign(beak=complete["beak"] + complete["mass"] / 100).to_csv("birds.csv", index=False)
    found = report(rgml("fit birds.csv -o m --json"))
    assert found["importance"] == pytest.approx(rg.feature_importance(rg.load("m")))
    X, y = pd.read_csv("birds.csv").drop(columns="kind").to_numpy(), complete["kind"].to_numpy()
    rows, wrong = np.random.default_rng(0).permutation(len(X)), 0
    for test in np.array_split(rows, 5):
        train = np.setdiff1d(rows, test)
        Z = X / X[train].std(axis=0)
        wrong += (KNeighborsClassifier(5).fit(Z[train], y[train]).predict(Z[test]) != y[test]).sum()
    score = found["held_out"]
    assert score["standardised"] == pytest.approx(100 * wrong / len(X), abs=100 / len(X))
    assert score["learned"] < score["standardised"]
    assert "did worse" not in rgml("fit birds.csv -o m")[0]
    out, _ = rgml("fit birds.csv -o m --method euclidean")
    assert "Learning did worse than plain standardising" in out


def test_a_picture_of_a_mixed_table_has_a_bar_for_each_of_its_columns(rgml):
    rgml("fit birds.csv --label kind -o m --no-score --plot fit.svg")
    bars = rg.plots.plot_features(rg.load("m"), BIRDS).axes[0].get_yticklabels()
    assert sorted(bar.get_text() for bar in bars) == sorted(FEATURES)


def test_similar_lists_the_nearest_rows_with_their_ids_and_labels(rgml):
    rgml("fit birds.csv --label kind -o m --no-score")
    Z = rg.transform(rg.load("m"), BIRDS)
    distances = cdist(Z, Z)
    FEATURES[:7].to_parquet("queries.parquet")
    found = table(rgml("similar m birds.csv --label kind --queries queries.parquet -k 3 --chunk-rows 4"))
    nearest = distances[:7].argsort()[:, :3].ravel()
    assert list(found) == ["query", "rank", "row", "distance", "id", "kind"]
    assert (found["row"].tolist(), found["id"].tolist()) == ([*nearest + 2], [*BIRDS["id"][nearest]])
    found = table(rgml("similar m birds.csv -k 2 --chunk-rows 40"))
    np.testing.assert_allclose(found["distance"], np.sort(distances)[:, 1:3].ravel(), atol=1e-8)
    assert found["query kind"][::2].tolist() == BIRDS["kind"].tolist()


def test_no_row_is_its_own_neighbour_even_among_copies(rgml):
    rgml("fit birds.csv --label kind -o m --no-score")
    BIRDS.iloc[[0] * 4].to_csv("copies.csv", index=False)
    for k, lines in (1, 4), (10, 12):
        found = table(rgml(f"similar m copies.csv -k {k}"))
        assert (len(found), (found["query"] == found["row"]).any()) == (lines, False)


def test_a_long_mixed_file_is_sampled_the_same_in_any_chunks(rgml):
    make_birds(3000).to_csv("long.csv", index=False)
    for rows in 170, 5000:
        found = report(rgml(f"fit long.csv --label kind -o {rows} --max-rows 600 --chunk-rows {rows} --json"))
    assert (found["rows"], found["rows_used"], rg.load("170")) == (3000, 3000, rg.load("5000"))


def test_compare_does_less_on_a_long_or_a_wide_table(rgml):
    make_birds(600).assign(nest=[f"n{row % 120}" for row in range(600)]).to_csv("wide.csv", index=False)
    compare = "compare wide.csv --label kind --methods euclidean --noise 0 --json"
    assert report(rgml(compare))["splits"] == int(200 * (64 / 129) ** 3)  # 129 encoded columns
    assert "a random 100 of 600 rows" in rgml(f"{compare} --max-rows 100 --splits 2")[1]


def test_the_shared_tables_need_no_option_but_the_label(rgml, shared):
    for name, label in ("penguins", "species"), ("tables/colic", "label"), ("tables/vote", "label"):
        Path("data.csv").write_bytes((shared / "data" / f"{name}.csv").read_bytes())
        truth = pd.read_csv("data.csv")[label]
        rgml(f"fit data.csv --label {label} -o m --classifier --no-score")
        assert (table(rgml("predict m data.csv"))["predicted"] == truth).mean() > 0.85
        assert len(table(rgml("similar m data.csv -k 1"))) == len(truth)
        scores = report(rgml(f"compare data.csv --label {label} --splits 2 --noise 0 --json"))["results"]
        assert scores[-1]["mean"] < 30
