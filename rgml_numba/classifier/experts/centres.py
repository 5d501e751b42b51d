"""Experts that score a row by its distance from each class's centre, in a metric that the classes share.

`members` (n, K) says how much each row counts in each class. Given to an `evidence` function along with the
training rows, it takes each row's own share out of what that row is compared with.
"""

from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.noise import FIRST_NOISE, class_shares, given_label, softmax, uniform_strays
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.methods.rgml.reshaping import least_shrinkage

_DEGREES = 5.0
"""Of freedom in the Student-t densities: tails so heavy that no single expert can veto a class."""

_MIXTURE_STEPS = 8
_MIXTURE_SHRINKAGE = 0.1
_LEAST_VARIANCE = 1e-6
_LEAST_MASS = 1e-9
LEAST_REST = 1e-3
"""The share of a class that is taken to remain when its only row is left out."""


@storable("rgml.Centres")
@dataclass(frozen=True, eq=False)
class Centres(ArrayValue):
    """Student-t densities about `means` (K, p), all with the scatter that `rows @ whitening` makes round."""

    means: Floats
    whitening: Floats


def fit_centres(rows: Floats, members: Floats, shrinkage: float, cautious: bool = False) -> Centres:
    """The class means, and their pooled scatter moved a share of the way to the round one of equal trace.

    Scarce rows raise that share, and if `cautious` so does a scatter that is round within sampling error.
    A class with no members sits at the origin.
    """
    shrinkage = max(shrinkage, least_shrinkage(len(rows), members.shape[1], rows.shape[1]))
    masses = members.sum(axis=0) + _LEAST_MASS
    means = members.T @ rows / masses[:, None]
    scaled = rows * np.sqrt(members.sum(axis=1))[:, None]
    variances, axes = np.linalg.eigh((scaled.T @ scaled - (means.T * masses) @ means) / masses.sum())
    if cautious:
        shrinkage = max(shrinkage, _oracle_shrinkage(variances, len(rows)))
    variances = (1 - shrinkage) * np.maximum(variances, 0) + shrinkage * max(variances.mean(), _LEAST_VARIANCE)
    return Centres(freeze(means), freeze(axes / np.sqrt(variances)))


def _oracle_shrinkage(variances: Floats, n: int) -> float:
    """Chen, Wiesel, Eldar and Hero's estimate (OAS) of the best shrinkage, from a scatter's eigenvalues."""
    error = float(variances @ variances + variances.sum() ** 2) / (n + 1)
    signal = float(len(variances) * variances.var())
    return error / signal if error < signal else 1.0


def mixture_members(rows: Floats, codes: Ints, class_count: int) -> Floats:
    """`members` by EM for a mixture of Student-t densities in which a label is wrong with probability ε.

    Where classes form clusters, this finds them even when a third of the labels are wrong.
    """
    posterior = members = memberships(codes, 1.0, class_count)
    noise, p = FIRST_NOISE, rows.shape[1]
    for _ in range(_MIXTURE_STEPS):
        squares = _distances(fit_centres(rows, members, _MIXTURE_SHRINKAGE, cautious=True), rows)
        scores = log_student(squares * recoil(members) ** 2, p) + np.log(class_shares(posterior))
        posterior, trust, _ = given_label(softmax(scores), codes, uniform_strays(noise, class_count))
        noise = 1 - trust.mean()
        members = posterior * (_DEGREES + p) / (_DEGREES + squares)
    return members


def memberships(codes: Ints, trust: Floats | float, class_count: int) -> Floats:
    """`members` for rows that count only in the class of their label, as far as it is trusted."""
    members = np.zeros((len(codes), class_count))
    members[np.arange(len(codes)), codes] = trust
    return members


def _distances(centres: Centres, rows: Floats) -> Floats:
    """Squared distances (n, K)."""
    points, means = rows @ centres.whitening, centres.means @ centres.whitening
    squares: Floats = squared_norms(points)[:, None] + squared_norms(means) - 2 * points @ means.T
    return np.maximum(squares, 0)


def centre_evidence(centres: Centres, rows: Floats, members: Floats | None = None) -> Floats:
    """Log densities (n, K), up to a constant."""
    squares = _distances(centres, rows)
    return log_student(squares if members is None else squares * recoil(members) ** 2, rows.shape[1])


def log_student(squares: Floats, p: int) -> Floats:
    """The log density, up to a constant, at these squared distances in p dimensions."""
    return -(_DEGREES + p) / 2 * np.log1p(squares / _DEGREES)


def recoil(members: Floats) -> Floats:
    """How many times further a row is from a class's mean once it no longer counts in that mean."""
    masses = members.sum(axis=0) + _LEAST_MASS
    rest: Floats = np.maximum(1 - members / masses, LEAST_REST)
    return 1 / rest


def squared_norms(rows: Floats) -> Floats:
    """Of each row."""
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms
