"""The classifier's peers, and the tables as they see them. Set RGML_CACHE_DIR to keep their results."""

import os
import warnings
from functools import cache

import numpy as np
import pandas as pd
from joblib import Memory
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.data import DATA_DIR
from rgml_numba.evaluation import split_rows

MOST_TRAINING_ROWS = 800
THREE_MODELS = {
    "forest": lambda: RandomForestClassifier(300, random_state=0),
    "LightGBM": lambda: LGBMClassifier(verbose=-1, n_jobs=1, random_state=0),
    "logistic": lambda: make_pipeline(_scaler(), LogisticRegression(max_iter=300)),
}

_memory = Memory(os.environ.get("RGML_CACHE_DIR"), verbose=0)


@cache
def read_table(name):
    """One of the tables with categories and gaps, and its labels as codes."""
    frame = pd.read_csv(DATA_DIR / "tables" / f"{name}.csv")
    return frame.drop(columns="label"), np.unique(frame["label"].astype(str), return_inverse=True)[1]


def training_and_test_rows(y, seed):
    """Stratified halves, with the training half cut short."""
    train, test = split_rows(y, seed=seed)
    return train[:MOST_TRAINING_ROWS], test


def one_hot(frame, train):
    """A 0/1 column for each category of the training rows, and numbers with medians and flags for gaps."""
    columns = []
    for _, column in frame.items():
        known = column.iloc[train]
        if pd.api.types.is_numeric_dtype(column):
            columns.append(column.fillna(known.median() if known.notna().any() else 0))
        else:
            columns += [column == value for value in sorted(known.dropna().unique())]
        if known.isna().any():
            columns.append(column.isna())
    return np.column_stack(columns).astype(float)


def _scaler():
    """Standardises all but the 0/1 columns, where that would make too much of a rare category."""
    numbers = (StandardScaler(), lambda X: ~np.isin(X, (0, 1)).all(axis=0))
    return make_column_transformer(numbers, remainder="passthrough")


def _probabilities(peer, X, y, X_test, class_count):
    probabilities = np.zeros((len(X_test), class_count))
    with warnings.catch_warnings(action="ignore"):
        probabilities[:, np.unique(y)] = THREE_MODELS[peer]().fit(X, y).predict_proba(X_test)
    return probabilities


@_memory.cache
def three_model_predictions(X, y, X_test):
    """The labels that each of the three models gives the test rows, and those of their mean."""
    each = {peer: _probabilities(peer, X, y, X_test, y.max() + 1) for peer in THREE_MODELS}
    return {
        peer: table.argmax(axis=1) for peer, table in (each | {"mean of three": sum(each.values())}).items()
    }


@_memory.cache
def svm_predictions(X, y, X_test):
    """The labels from an RBF SVM with C and γ cross-validated."""
    grid = {
        "svc__C": [0.3, 1, 10, 100],
        "svc__gamma": np.array([0.1, 0.3, 1]) / _scaler().fit_transform(X).var(0).sum(),
    }
    search = GridSearchCV(make_pipeline(_scaler(), SVC()), grid, cv=KFold(3))
    return search.fit(X, y).predict(X_test)


@_memory.cache
def out_of_fold(X, y):
    """The mean of the three models' probabilities from five folds."""
    mean = np.zeros((len(X), y.max() + 1))
    with warnings.catch_warnings(action="ignore"):
        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    for train, test in folds:
        mean[test] = sum(
            _probabilities(peer, X[train], y[train], X[test], y.max() + 1) for peer in THREE_MODELS
        )
    return mean / len(THREE_MODELS)


def cleanlab_verdict(X, y):
    """cleanlab's score for each label, and the rows that it lists, from those probabilities."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    present, codes = np.unique(y, return_inverse=True)
    probabilities = out_of_fold(X, y)[:, present]
    with warnings.catch_warnings(action="ignore"):
        listed = find_label_issues(codes, probabilities, n_jobs=1)
    return get_label_quality_scores(codes, probabilities), np.flatnonzero(listed)
