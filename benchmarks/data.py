"""The public data sets that benchmarks and tests share. Files come from RGML_DATA_DIR or ../shared/data."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.model_selection import train_test_split

Table = tuple[NDArray[np.float64], NDArray[np.int64]]

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA_DIR = Path(os.environ.get("RGML_DATA_DIR", SHARED / "data"))
BUILT_IN = ("iris", "wine", "digits", "breast_cancer")


@cache
def load(name: str) -> Table:
    """Rows and integer labels of a built-in set, or of vehicle, letters, pima, german or segmentation."""
    if name in BUILT_IN:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    elif name == "segmentation":
        cells = np.loadtxt(DATA_DIR / "segmentation.txt", dtype=str, delimiter=",", skiprows=5)
        X, y = cells[:, 1:], cells[:, 0]
    else:
        cells = np.loadtxt(DATA_DIR / f"{name}.csv", delimiter="," if name == "german" else None)
        X, y = cells[:, :-1], cells[:, -1]
    table = np.ascontiguousarray(X, dtype=np.float64), np.unique(y, return_inverse=True)[1]
    for array in table:
        array.setflags(write=False)
    return table


def halves(name: str, split: int = 0) -> tuple[Table, Table]:
    """The training and test halves of one of the paper's stratified splits."""
    X, y = load(name)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=split)
    return (X_train, y_train), (X_test, y_test)


def banking77() -> tuple[Table, Table]:
    """Training and test embeddings of Banking77, with integer labels."""
    with np.load(DATA_DIR / "banking77_minilm.npz") as file:
        train, test = (
            (file[f"X_{part}"].astype(np.float64), np.unique(file[f"y_{part}"], return_inverse=True)[1])
            for part in ("train", "test")
        )
    return train, test


def mixed_table(n_rows, seed=0):
    """A made-up frame of every kind of column, and labels that `size` and `colour` tell most about."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=n_rows)
    colours = np.where(rng.random(n_rows) < 0.7, codes, rng.integers(4, size=n_rows))
    frame = {
        "size": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(10 + 2 * codes)),
        "weight": rng.normal(500, 100, n_rows),
        "colour": np.array(["red", "green", "blue", None])[colours],
        "paid": rng.random(n_rows) < 0.3,
        "grade": pd.Categorical.from_codes(rng.integers(3, size=n_rows), ["low", "fair", "high"], ordered=True),
        "day": np.datetime64("2020-01-01", "us") + rng.integers(1000, size=n_rows) * np.timedelta64(1, "D"),
    }
    return pd.DataFrame(frame), np.array(["ant", "bee", "cow"])[codes]
