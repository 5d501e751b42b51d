"""The matrices that `init` and `prior` name, and the checks of those that users give."""

import warnings
from typing import Any

import numpy as np
from sklearn.datasets import make_spd_matrix
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils import check_random_state

from rgml_numba.core.validation import as_count, as_floats, as_frozen, as_real
from rgml_numba.core.values import Floats
from rgml_numba.linalg.rounding import is_roughly_symmetric, precision_given
from rgml_numba.methods.shared.training import check_choice
from rgml_numba.metric_learn.exceptions import NonPSDError


def _check_n_components(n_features: int, n_components: int | None) -> int:
    """The size of the output, which None leaves at that of the input."""
    if n_components is not None and as_count(n_components, "n_components") > n_features:
        raise ValueError(f"n_components={n_components} exceeds the {n_features} features of X")
    return int(n_components or n_features)


def _auto_select_init(
    has_classes: bool, n_features: int, n_samples: int, n_components: int, n_classes: int
) -> str:
    """The first of "lda", "pca" and "identity" that the data has enough directions for."""
    if has_classes and n_components < n_classes and n_components <= n_features:
        return "lda"
    return "pca" if n_components < min(n_features, n_samples) else "identity"


def _initialize_components(
    n_components: int,
    input: Floats,
    y: Any = None,
    init: Any = "auto",
    *,
    random_state: Any = None,
    has_classes: bool = True,
) -> Floats:
    """The map (n_components, p) that `init` names or is. Directions that the data lacks are rows of zeros."""
    n_rows, p = input.shape
    if not isinstance(init, str):
        return np.array(as_frozen(init, "init", n_components, p))
    check_choice(init, "init", "auto", "pca", "identity", "random", *["lda"] * has_classes)
    n_classes = len(np.unique(y)) if has_classes else 0
    if init == "auto":
        init = _auto_select_init(has_classes, p, n_rows, n_components, n_classes)
    if init == "random":
        found = check_random_state(random_state).standard_normal((n_components, p))
    elif init == "pca":
        found = PCA(n_components, random_state=random_state).fit(input).components_
    elif init == "lda":
        found = LinearDiscriminantAnalysis().fit(input, y).scalings_.T[:n_components]
    else:
        found = np.eye(n_components, p)
    return np.vstack([found, np.zeros((n_components - len(found), p))])


def _initialize_metric_mahalanobis(
    input: Floats,
    init: Any = "identity",
    random_state: Any = None,
    return_inverse: bool = False,
    strict_pd: bool = False,
    matrix_name: str = "matrix",
) -> Any:
    """The semidefinite matrix that `init` names or is, for points or tuples, and if asked its inverse too."""
    p, is_inverse = input.shape[-1], isinstance(init, str) and init == "covariance"
    if is_inverse:
        points = input if input.ndim == 2 else np.unique(input.reshape(-1, p), axis=0)
        matrix = np.cov(points, rowvar=False).reshape(p, p) if len(points) > 1 else np.zeros((p, p))
    elif isinstance(init, str):
        check_choice(init, matrix_name, "identity", "covariance", "random")
        matrix = np.eye(p) if init == "identity" else make_spd_matrix(p, random_state=random_state)
    else:
        matrix = _symmetric(as_frozen(init, matrix_name, p, p), matrix_name, precision_given(init))
    values, vectors = np.linalg.eigh(matrix)
    if not _check_sdp_from_eigen(values):
        cause = "the covariance of the points is singular" if is_inverse else f"{matrix_name} is singular"
        if strict_pd:
            raise np.linalg.LinAlgError(f"{matrix_name} must be positive definite, but {cause}")
        if is_inverse or return_inverse:
            warnings.warn(f"{cause}, so its pseudo-inverse is used", stacklevel=2)
    both = (matrix, _pseudo_inverse_from_eig(values, vectors))[:: -1 if is_inverse else 1]
    return both if return_inverse else both[0]


def components_from_metric(metric: Any, tol: float | None = None) -> Floats:
    """An L with LᵀL = `metric`. Eigenvalues above −`tol` are taken for zeros that rounding has moved."""
    values, vectors = np.linalg.eigh(_symmetric(as_floats(metric, "metric"), "metric", precision_given(metric)))
    _check_sdp_from_eigen(values, tol)
    return triangular((vectors * np.sqrt(np.maximum(values, 0))).T)


def triangular(components: Floats) -> Floats:
    """The upper triangular map with the same distances: the Cholesky factor, where M has one."""
    factor = np.asarray(np.linalg.qr(components, mode="r"))
    return np.where(factor.diagonal()[:, None] < 0, -factor, factor)


def _check_sdp_from_eigen(w: Floats, tol: float | None = None) -> bool:
    """Whether a semidefinite matrix with these eigenvalues is definite. Any other matrix is an error."""
    tol = _rounding(w, tol)
    if w.min() < -tol:
        raise NonPSDError(
            f"a metric must be positive semidefinite, but this one has the eigenvalue {w.min():.3g}"
        )
    return bool(w.min() > tol)


def _pseudo_inverse_from_eig(w: Floats, V: Floats, tol: float | None = None) -> Floats:
    """The pseudo-inverse of V diag(w) Vᵀ."""
    kept = np.abs(w) > _rounding(w, tol)
    inverse: Floats = V[:, kept] / w[kept] @ V[:, kept].T
    return inverse


def _rounding(values: Floats, tol: float | None) -> float:
    return as_real(len(values) * np.spacing(1.0) * abs(values).max() if tol is None else tol, "tol", at_least=0)


def _symmetric(matrix: Floats, name: str, precision: float) -> Floats:
    if not is_roughly_symmetric(matrix, precision):
        raise ValueError(f"{name} must be a symmetric matrix")
    return matrix + 0.5 * (matrix.T - matrix)
