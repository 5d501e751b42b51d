"""Public data sets by name. Four ship with scikit-learn; Vehicle comes from a folder or from OpenML."""

import os
import socket
import warnings
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.values import ArrayValue, Floats, freeze
from rgml_numba.data.rows import as_table

__all__ = ["NAMES", "Dataset", "load_dataset"]

NAMES = ("wine", "iris", "digits", "breast_cancer", "vehicle")

_VEHICLE_FILE = "vehicle.csv"
_VEHICLE_SHAPE = (846, 18)
_VEHICLE_ON_OPENML = 54
_TIMEOUT_SECONDS = 15


@dataclass(frozen=True, eq=False)
class Dataset(ArrayValue):
    """A labelled table, as `load_dataset` returns it.

    Parameters
    ----------
    X
        The rows, (n, p).
    y
        A label for each row: integers or text.
    feature_names
        The name of each column.

    Examples
    --------
    >>> iris = rg.datasets.load_dataset("iris")
    >>> iris.X.shape, iris.y[0], iris.feature_names[0]
    ((150, 4), 'setosa', 'sepal length (cm)')
    """

    X: Floats
    y: NDArray[Any]
    feature_names: tuple[str, ...]


def load_dataset(name: str, data_dir: str | os.PathLike[str] | None = None) -> Dataset:
    """A public data set by name. It needs the `sklearn` extra.

    Parameters
    ----------
    name
        "wine", "iris", "digits" or "breast_cancer", which ship with scikit-learn, or "vehicle".
    data_dir
        The folder that holds `vehicle.csv`, which is UCI's Statlog Vehicle Silhouettes with the label last. The
        default is $RGML_DATA_DIR. With neither, Vehicle is fetched from OpenML.

    Examples
    --------
    >>> wine = rg.datasets.load_dataset("wine")
    >>> rg.fit(rg.RGML(), wine.X, wine.y).classes
    ('class_0', 'class_1', 'class_2')
    """
    if name not in NAMES:
        raise ValueError(f"there is no built-in data set {name!r}; there are {', '.join(NAMES)}")
    if name == "vehicle":
        folder = data_dir or os.environ.get("RGML_DATA_DIR")
        return _read_vehicle(Path(folder) / _VEHICLE_FILE) if folder else _fetch_vehicle()
    with needs_extra("sklearn"):
        from sklearn import datasets
    bunch = getattr(datasets, f"load_{name}")()
    return _dataset(bunch.data, bunch.target_names[bunch.target], bunch.feature_names)


def _dataset(X: Any, y: NDArray[Any], feature_names: Any) -> Dataset:
    labels = y.astype(np.int64 if y.dtype.kind == "i" else object)
    return Dataset(freeze(as_table(X).copy()), freeze(labels), tuple(map(str, feature_names)))


def _read_vehicle(path: Path) -> Dataset:
    if not path.is_file():
        raise ValueError(f"cannot find Vehicle: there is no file {path}")
    n, p = _VEHICLE_SHAPE
    lines = path.read_text("utf-8-sig", errors="replace").replace(",", " ").splitlines()
    rows = [line.split() for line in lines if line.strip()]
    if len(rows) != n or any(len(row) != p + 1 for row in rows):
        raise ValueError(
            f"{path} is not Vehicle, which is {n} lines of {p} numbers and a label, with no header"
        )
    cells = np.array(rows)
    return _dataset(as_table(cells[:, :p], str(path)), cells[:, p], (f"x{column}" for column in range(p)))


def _fetch_vehicle() -> Dataset:
    with needs_extra("sklearn"):
        from sklearn import datasets
    # scikit-learn sets no timeout, so a network that drops packets would hang it.
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            bunch = datasets.fetch_openml(data_id=_VEHICLE_ON_OPENML, as_frame=False, n_retries=1)
    except (OSError, HTTPException, ValueError) as error:
        raise ValueError(
            f"cannot fetch Vehicle from OpenML ({error}); put {_VEHICLE_FILE} (UCI's Statlog Vehicle "
            "Silhouettes, label last) in a folder and name that with --data-dir or RGML_DATA_DIR"
        ) from None
    finally:
        socket.setdefaulttimeout(timeout)
    return _dataset(bunch.data, bunch.target, bunch.feature_names)
