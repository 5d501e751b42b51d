"""Auto and LocalRGML beside standardising, plain RGML and scikit-learn's NCA: python -m benchmarks.auto

Each split trains on half of a table and tests on the other half, with at most 800 rows of each. NCA is
slow, so the comparisons with it take the first two splits. Set RGML_CACHE_DIR to keep NCA's fits between runs.
"""

import argparse
import os
import time
from itertools import product

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import print_table
from rgml_numba.evaluation import knn_error, mislabel, retrieval, split_rows

NUMERIC = ("breast_cancer", "segmentation", "digits", "vehicle", "pima", "german", "letters")
RATES, MOST_ROWS, NCA_SPLITS = (0.0, 0.2), 800, 2
cached = Memory(os.environ.get("RGML_CACHE_DIR"), verbose=0).cache


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def tables():
    for path in sorted((data.DATA_DIR / "tables").glob("*.csv")):
        frame = pd.read_csv(path)
        yield path.stem, frame.drop(columns="label"), pd.factorize(frame["label"], sort=True)[0]
    for name in NUMERIC:
        X, y = data.load(name)
        yield name, pd.DataFrame(X).add_prefix("x"), y


@cached
def nca(rows, labels):
    model, seconds = timed(NeighborhoodComponentsAnalysis(random_state=0).fit, rows, labels)
    return model.components_, seconds


def trial(X, y, rate, split):
    """For each method: the 5-NN error and the precision at 10 in percent, and the seconds of its fit.

    The training rows vote with their labels as given, and count as retrieved by their true ones.
    """
    train, test = (rows[:MOST_ROWS] for rows in split_rows(y, seed=split))
    parts, given, spaces = (X.iloc[train], X.iloc[test]), mislabel(y[train], rate, split), {}
    for name, method in (("Auto", rg.Auto()), ("RGML", rg.RGML())):
        model, seconds = timed(rg.fit, method, parts[0], given, seed=split)
        spaces[name] = [rg.transform(model, part) for part in parts], seconds
    scaler = StandardScaler().fit(rg.encode(model, parts[0]))
    scaled = [scaler.transform(rg.encode(model, part)) for part in parts]
    spaces["standardising"] = scaled, 0.0
    if split < NCA_SPLITS:
        components, seconds = nca(scaled[0], given)
        spaces["NCA"] = [rows @ components.T for rows in scaled], seconds
    return {
        (name, score): value
        for name, ((known, asked), seconds) in spaces.items()
        for score, value in {
            "error": 100 * knn_error(asked, y[test], known, given),
            "precision": 100 * retrieval(asked, y[test], known, y[train], k=10).precision_at_k,
            "seconds": seconds,
        }.items()
    }


def on_tables(splits):
    trials = {
        (name, f"{rate:.0%}", split): trial(X, y, rate, split)
        for (name, X, y), rate, split in product(tables(), RATES, range(splits))
    }
    every = pd.DataFrame(trials).T.swaplevel(axis=1)
    means, plain = every.groupby(level=[0, 1], sort=False).mean(), ["standardising", "RGML"]
    with_nca = every.dropna().groupby(level=[0, 1], sort=False).mean()
    columns = {
        "Auto's error": means["error", "Auto"],
        "lead in error": means["error"][plain].min(axis=1) - means["error", "Auto"],
        "Auto's precision": means["precision", "Auto"],
        "lead in precision": means["precision", "Auto"] - means["precision"][plain].max(axis=1),
        "NCA's time / Auto's": with_nca["seconds", "NCA"] / with_nca["seconds", "Auto"],
    }
    print("A lead is over the better of standardising and plain RGML.\n")
    print_table(
        ["table", "wrong", *columns],
        ([*case, *(f"{column[case]:.1f}" for column in columns.values())] for case in means.index),
    )
    print(pd.DataFrame(columns).describe().round(1).to_string(), end="\n\n")
    by_rate = with_nca.groupby(level=1).mean()
    print_table(
        ["method", "error", "error, 20% wrong", "precision at 10", "precision, 20% wrong", "seconds"],
        (
            [
                name,
                *(f"{mean:.1f}" for score in ("error", "precision") for mean in by_rate[score, name]),
                f"{by_rate['seconds', name].mean():.2f}",
            ]
            for name in (*plain, "NCA", "Auto")
        ),
    )


def strips(rng, n=1200):
    """Three strips along the first column. In each, another column holds the class and the rest are noise."""
    strip, y, X = rng.integers(3, size=n), rng.integers(2, size=n), rng.normal(0, 1.5, (n, 8))
    X[:, 0], X[np.arange(n), 1 + strip] = rng.normal(6 * strip), rng.normal(1.2 * y - 0.6, 0.3)
    return X, y


def quadrants(rng, n=1200):
    """The signs of two uniform columns say which of four others has the class as its sign."""
    X = rng.uniform(-1, 1, (n, 10))
    return X, (X[np.arange(n), 2 + (X[:, 0] > 0) + 2 * (X[:, 1] > 0)] > 0).astype(int)


def local(splits):
    tasks = {
        "Vehicle": lambda _: data.load("vehicle"),
        "strips": strips,
        "quadrants": quadrants,
        "Pima": lambda _: data.load("pima"),
    }
    methods = {"RGML": rg.RGML(), "Auto": rg.Auto(), "LocalRGML": rg.LocalRGML()}

    def error(method, task, split):
        X, y = task(np.random.default_rng(split))
        train, test = split_rows(y, seed=split)
        model = rg.fit(method, X[train], y[train], seed=split)
        return 100 * knn_error(rg.transform(model, X[test]), y[test], rg.transform(model, X[train]), y[train])

    print_table(
        ["5-NN error, %", *methods],
        (
            [
                name,
                *(f"{np.mean([error(m, task, s) for s in range(2 * splits)]):.1f}" for m in methods.values()),
            ]
            for name, task in tasks.items()
        ),
    )


SECTIONS = {"tables": on_tables, "local": local}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, help="run one section")
    parser.add_argument("--splits", type=int, default=5, help="of each table; `local` takes twice as many")
    arguments = parser.parse_args()
    rg.fit(rg.Auto(), *data.load("digits"))  # compiles before anything is timed
    with threadpool_limits(1):
        for section in [arguments.only] if arguments.only else SECTIONS:
            SECTIONS[section](arguments.splits)
