"""Real tables: `python -m benchmarks.tables [levels] [classifier] [text]`."""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import print_table
from rgml_numba.evaluation import knn_error, split_rows

MIXED = (
    *(
        "anneal-orig",
        "audiology",
        "breast-cancer",
        "colic",
        "credit-g",
        "cylinder-bands",
        "heart-h",
        "hypothyroid",
    ),
    *("kr-vs-kp", "mushroom", "penguins", "primary-tumor", "soybean", "tic-tac-toe", "vote"),
)
MOST_ROWS, SPLITS = 1500, 3


def by_hand():
    """One-hot categories, medians for gaps, and indicators of the gaps."""
    return make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def splits_of(name):
    """Training and test parts, each a frame, its encoding by hand, and its labels."""
    path, label = ("penguins", "species") if name == "penguins" else (f"tables/{name}", "label")
    frame = pd.read_csv(data.DATA_DIR / f"{path}.csv")
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
    y = frame.pop(label).to_numpy(str)
    for seed in range(SPLITS):
        split = split_rows(y, 1 / 3, seed)
        hand = by_hand().fit(frame.iloc[split.train])
        yield [(frame.iloc[rows], hand.transform(frame.iloc[rows]), y[rows]) for rows in split]


def print_errors(header, errors_of):
    rows = {name: 100 * np.mean([errors_of(*parts) for parts in splits_of(name)], axis=0) for name in MIXED}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print_table(["error, %", *header], ([name, *(f"{e:.1f}" for e in errors)] for name, errors in rows.items()))


def levels():
    def errors(train, test):
        spreads = train[1].std(axis=0)
        standard = rg.Metric(np.diag(1 / np.where(spreads > 0, spreads, np.inf)), np.zeros(len(spreads)))
        models = (standard, 1), (rg.fit(rg.RGML(), *train[1:]), 1), (rg.fit(rg.RGML(), train[0], train[2]), 0)
        return [
            knn_error(rg.transform(model, test[form]), test[2], rg.transform(model, train[form]), train[2])
            for model, form in models
        ]

    print_errors(["by hand, standardised", "by hand, RGML", "the frame, RGML"], errors)


def classifier():
    def errors(train, test):
        models = {form: rg.fit(rg.NoiseAware(), train[form], train[2]) for form in (1, 0)}
        return [np.mean(rg.predict(model, test[form]) != test[2]) for form, model in models.items()]

    print_errors(["by hand", "the frame"], errors)


def text():
    frame = pd.read_csv(data.DATA_DIR / "banking77_test.csv")
    y = frame.pop("category").to_numpy(str)
    train, test = split_rows(y, 1 / 3)
    peer = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=30, max_iter=300))
    peer.fit(frame.text.iloc[train], y[train])
    rows = [["scikit-learn's TF-IDF and logistic regression", 1 - peer.score(frame.text.iloc[test], y[test])]]
    for method in rg.Euclidean(), rg.RGML():
        Z = rg.transform(rg.fit(method, frame.iloc[train], y[train]), frame)
        rows.append([f"{type(method).__name__}, 5 neighbours", knn_error(Z[test], y[test], Z[train], y[train])])
    model = rg.fit(rg.NoiseAware(), frame.iloc[train], y[train])
    rows.append(["NoiseAware", np.mean(rg.predict(model, frame.iloc[test]) != y[test])])
    print_table(["Banking77's test texts", "error, %"], ([name, f"{100 * error:.1f}"] for name, error in rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {section.__name__: section for section in (levels, classifier, text)}
    for name in sys.argv[1:] or sections:
        sections[name]()
