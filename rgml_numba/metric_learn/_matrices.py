"""The matrices that `init` and `prior` name, and the checks of those that users give."""

import warnings
from typing import Any

import numpy as np
from sklearn.datasets import make_spd_matrix
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils import check_random_state

from rgml_numba.core.precision import precision_of
from rgml_numba.core.validation import as_count, as_frozen
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.rounding import is_roughly_symmetric
from rgml_numba.methods.shared.training import check_choice
from rgml_numba.metric_learn.exceptions import NonPSDError


def output_count(n_components: int | None, n_features: int) -> int:
    """The size of the output, which None leaves at that of the input."""
    if n_components is not None and as_count(n_components, "n_components") > n_features:
        raise ValueError(f"n_components={n_components} exceeds the {n_features} features of X")
    return int(n_components or n_features)


def first_map(init: Any, n_components: int | None, X: Floats, codes: Ints | None, random_state: Any) -> Floats:
    """The map that `init` names or is. Directions that the data lacks are rows of zeros."""
    p = X.shape[1]
    count = output_count(len(init) if n_components is None and np.ndim(init) else n_components, p)
    if not isinstance(init, str):
        return np.array(as_frozen(init, "init", count, p))
    check_choice(init, "init", "auto", "pca", "identity", "random", *["lda"] * (codes is not None))
    if init == "random":
        found = check_random_state(random_state).standard_normal((count, p))
    elif init == "lda" or (init == "auto" and codes is not None and count <= codes.max()):
        found = LinearDiscriminantAnalysis().fit(X, codes).scalings_.T[:count]
    elif init == "pca" or (init == "auto" and count < min(X.shape)):
        found = PCA(count, random_state=random_state).fit(X).components_
    else:
        found = np.eye(count, p)
    return np.vstack([found, np.zeros((count - len(found), p))])


def root_of(given: Any, name: str, tuples: Floats, random_state: Any, definite: bool) -> Floats:
    """An L for which LᵀL is the semidefinite matrix that the option `name` names or is."""
    p, is_inverse = tuples.shape[-1], isinstance(given, str) and given == "covariance"
    if is_inverse:
        points = np.unique(tuples.reshape(-1, p), axis=0)
        matrix = np.cov(points, rowvar=False).reshape(p, p) if len(points) > 1 else np.zeros((p, p))
    elif isinstance(given, str):
        check_choice(given, name, "identity", "covariance", "random")
        matrix = np.eye(p) if given == "identity" else make_spd_matrix(p, random_state=random_state)
    elif not is_roughly_symmetric(matrix := as_frozen(given, name, p, p), precision_of(given)):
        raise ValueError(f"{name} must be a symmetric matrix")
    values, vectors = np.linalg.eigh(matrix + 0.5 * (matrix.T - matrix))
    if values[0] < -(rounding := p * np.spacing(1.0) * abs(values).max()):
        raise NonPSDError(f"{name} must be positive semidefinite, but has the eigenvalue {values[0]:.3g}")
    if values[0] <= rounding:
        cause = "the covariance of the points is singular" if is_inverse else f"{name} is singular"
        if definite:
            raise np.linalg.LinAlgError(f"{name} must be positive definite, but {cause}")
        if is_inverse:
            warnings.warn(f"{cause}, so its pseudo-inverse is used", stacklevel=2)
    roots = np.power(values, -0.5 if is_inverse else 0.5, out=np.zeros(p), where=values > rounding)
    return triangular((vectors * roots).T)


def triangular(components: Floats) -> Floats:
    """The upper triangular map with the same distances: the Cholesky factor, where M has one."""
    factor = np.asarray(np.linalg.qr(components, mode="r"))
    return np.where(factor.diagonal()[:, None] < 0, -factor, factor)
