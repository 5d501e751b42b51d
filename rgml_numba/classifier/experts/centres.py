"""Experts that score a row by its distance from each class's centre, in a metric that the classes share."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.cases import UNCHECKED, Labelling
from rgml_numba.classifier.experts.interface import Expert, Lesson, Points
from rgml_numba.classifier.noise import FIRST_NOISE, given_labels, softmax, uniform_confusion
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats, freeze
from rgml_numba.methods.rgml.reshaping import least_shrinkage

DEGREES = 5.0
"""Of freedom in the Student-t densities: tails so heavy that no single expert can veto a class."""

_MIXTURE_STEPS = 8
_MIXTURE_SHRINKAGE = 0.1
_TINY = 1e-6


@storable("rgml.Centres")
@dataclass(frozen=True, eq=False)
class Centres(Expert):
    """Student-t densities about `means` (K, p), all with the scatter that `rows @ whitening` makes round."""

    means: Floats
    whitening: Floats
    degrees: float

    def __post_init__(self) -> None:
        self._keep("whitening", self._keep("means", None, None).shape[1], None)
        as_real(self.degrees, "degrees", above=0)

    def evidence(self, points: Points) -> Floats:
        return log_student(self.squares(points.spanned), self.whitening.shape[1], self.degrees)

    def squares(self, rows: Floats) -> Floats:
        """Squared distances (n, K)."""
        return squared_distances(rows @ self.whitening, self.means @ self.whitening)


def fit_centres(lesson: Lesson, shrinkage: float, cautious: bool = False) -> Centres:
    """From the rows as far as they are trusted."""
    return pooled(lesson.points.spanned, lesson.members(lesson.masses), shrinkage, cautious)


def pooled(rows: Floats, members: Floats, shrinkage: float, cautious: bool = False) -> Centres:
    """The class means, and their pooled scatter moved a share of the way to the round one of equal trace.

    Scarce rows raise that share, and if `cautious` so does a scatter that is round within sampling error.
    `members` (n, K) says how much each row counts in each class. A class with none sits at the origin.
    """
    shrinkage = max(shrinkage, min(1.0, least_shrinkage(len(rows), members.shape[1], rows.shape[1])))
    masses = members.sum(axis=0) + _TINY**2
    means = members.T @ rows / masses[:, None]
    scaled = rows * np.sqrt(members.sum(axis=1))[:, None]
    scatter = (scaled.T @ scaled - (means.T * masses) @ means) / masses.sum()
    if cautious:
        shrinkage = max(shrinkage, _oracle_shrinkage(scatter, len(rows)))
    level = max(float(scatter.diagonal().mean()), _TINY)
    shrunk = (1 - shrinkage) * scatter + shrinkage * level * np.eye(len(scatter))
    return Centres(freeze(means), freeze(inverse_factor(shrunk)), DEGREES)


def inverse_factor(scatter: Floats) -> Floats:
    """W with Wᵀ · scatter · W = I."""
    from scipy.linalg.lapack import dtrtri

    return np.ascontiguousarray(dtrtri(np.linalg.cholesky(scatter).T)[0])


def _oracle_shrinkage(scatter: Floats, n: int) -> float:
    """Chen, Wiesel, Eldar and Hero's estimate (OAS) of the best shrinkage."""
    squares, trace = float(np.vdot(scatter, scatter)), float(scatter.trace())
    error, signal = (squares + trace**2) / (n + 1), squares - trace**2 / len(scatter)
    return error / signal if error < signal else 1.0


def fit_mixture(
    lesson: Lesson, shrinkage: float, cautious: bool = False, steps: int = _MIXTURE_STEPS
) -> Centres:
    """By EM for a mixture of Student-t densities in which a label is wrong with probability ε.

    Where classes form clusters, this finds them even when a third of the labels are wrong.
    """
    rows, weights, noise = lesson.points.spanned, lesson.weights[:, None], FIRST_NOISE
    labels = Labelling(lesson.codes, np.full(len(rows), UNCHECKED), lesson.weights)
    masses = members = lesson.members(lesson.weights)
    for _ in range(steps):
        squares = pooled(rows, members, _MIXTURE_SHRINKAGE, cautious=True).squares(rows)
        # A row is so many times further from a mean in which it does not count.
        recoil = 1 / np.maximum(1 - members / (members.sum(axis=0) + _TINY**2), 1e-3)
        scores = log_student(squares * recoil**2, rows.shape[1], DEGREES) + np.log1p(masses.sum(axis=0))
        masses = (
            weights * given_labels(softmax(scores), labels, uniform_confusion(noise, lesson.class_count))[0]
        )
        wrong = 1 - masses[np.arange(len(rows)), lesson.codes].sum() / weights.sum()
        noise = np.clip(wrong, _TINY, 0.9 * (1 - 1 / lesson.class_count))
        members = masses * (DEGREES + rows.shape[1]) / (DEGREES + squares)
    return pooled(rows, members, shrinkage, cautious)


def log_student(squares: Floats, p: int, degrees: float) -> Floats:
    """The log density, up to a constant, at these squared distances in p dimensions."""
    return -(degrees + p) / 2 * np.log1p(squares / degrees)


def squared_distances(rows: Floats, others: Floats) -> Floats:
    """Between each row and each of the others, by one matrix product."""
    squares: Floats = (-2 * rows) @ others.T
    squares += squared_norms(rows)[:, None]
    squares += squared_norms(others)
    return np.maximum(squares, 0, out=squares)


def squared_norms(rows: Floats) -> Floats:
    """Of each row."""
    norms: Floats = np.einsum("ij,ij->i", rows, rows)
    return norms
