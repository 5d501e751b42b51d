"""From a `Choice` to its map, on some of the rows.

The pooled covariance shrinks toward the columns' squared ranges, which do not magnify a rare 0/1 column as
variances would. Relevance finds the columns that matter even where the class means do not differ.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rgml_numba.core.generic import fit
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.subsets import dense, means_by_code
from rgml_numba.data.supervision.targets import Targets, class_points
from rgml_numba.methods.auto.choice import Choice
from rgml_numba.methods.auto.proxies import refine
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.relevance import relevant_map
from rgml_numba.methods.rgml.reshaping import shrunk_whitening
from rgml_numba.solvers.solution import Solution

SEED = 0
"""Of the search. Candidates with close scores can give quite different neighbours, so no seed may pick."""
_TRIAL_RGML = RGML(tol=3e-2, max_iter=30)
_KERNEL_RIDGE = 0.2
_TOTAL_SHARE, _FAINTEST = 1e-3, 1e-6
"""Parts of the total scatter and of the identity, which keep the pooled covariance regular."""


class Base(NamedTuple):
    """A first map, and the eigenvalues and eigenvectors (as rows) of B, the class centres' scatter under it."""

    mapping: Floats
    between: Floats
    axes: Floats


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Standardised rows to learn from, and the work that candidates share."""

    rows: Floats
    codes: Ints
    """Classes, or groups of rows with like targets, numbered with no gap."""
    weights: Floats
    targets: Targets | None
    points: Floats | None
    """The targets' `points`."""
    ranges: Floats
    """Of the columns. Unlike variances, they do not magnify a column that is rarely non-zero."""
    units: Floats
    """The map that takes these rows back to the user's units."""
    _relevant_maps: list[Floats] = field(default_factory=list)

    def of(self, rows: Ints) -> "TrainingSet":
        """These rows alone."""
        targets, points = (None if part is None else part[rows] for part in (self.targets, self.points))
        arrays = self.rows[rows], dense(self.codes[rows]), self.weights[rows]
        return TrainingSet(*arrays, targets, points, self.ranges, self.units)  # type: ignore[arg-type]

    @cached_property
    def means(self) -> Floats:
        return means_by_code(self.rows, self.codes, self.weights)

    @cached_property
    def centres(self) -> Floats:
        """The class means less their own mean, times √π, so that their Gram matrix is B."""
        priors = np.bincount(self.codes, self.weights) / self.weights.sum()
        return np.asarray(np.sqrt(priors)[:, None] * (self.means - priors @ self.means))

    @cached_property
    def pooled(self) -> Floats:
        """The covariance within the classes."""
        residuals = (self.rows - self.means[self.codes]) * np.sqrt(self.weights / self.weights.sum())[:, None]
        within: Floats = residuals.T @ residuals + _TOTAL_SHARE * self.centres.T @ self.centres
        return within + _FAINTEST * np.eye(len(within))

    def relevance(self, rounds: int) -> Floats:
        """The map after this many rounds of `relevant_map`."""
        maps = self._relevant_maps
        while len(maps) < rounds:
            start = maps[-1] if maps else np.diag(self.ranges**-0.5)
            maps.append(relevant_map(self.rows, self._answers, self.weights, _KERNEL_RIDGE, 1, start))
        return maps[rounds - 1]

    @cached_property
    def _answers(self) -> Floats:
        return class_points(self.codes, np.random.default_rng(SEED)) if self.points is None else self.points


def first_map(training: TrainingSet, choice: Choice) -> Floats:
    """The map that `choice.base` names. RGML's is solved only as far as a comparison needs."""
    if choice.base == "pooled":
        return shrunk_whitening(training.pooled, training.ranges**2, choice.shrinkage)
    if choice.base == "relevance":
        return training.relevance(choice.rounds)
    if choice.base == "rgml":
        y = training.codes if training.targets is None else training.targets
        trial = fit(_TRIAL_RGML, training.rows, y, seed=SEED, sample_weight=training.weights)
        return np.asarray(trial.components)
    return training.units if choice.base == "units" else np.eye(training.rows.shape[1])


def as_base(training: TrainingSet, mapping: Floats) -> Base:
    """B is in units of the mean variance within the classes."""
    _, lengths, axes = np.linalg.svd(training.centres @ mapping.T, full_matrices=False)
    within = np.vdot(mapping @ training.pooled, mapping) / len(mapping)
    return Base(mapping, lengths**2 / within, axes)


def reshaped(training: TrainingSet, base: Base, choice: Choice) -> tuple[Floats, Solution | None]:
    """The whole map of a choice, and how its refinement ended if it has one."""
    mapping, gains = base.mapping, np.sqrt(1 + choice.stretch * base.between)[:, None]
    if choice.n_components:
        mapping = (gains * base.axes)[: choice.n_components] @ mapping
    elif choice.stretch:
        mapping = mapping + base.axes.T @ ((gains - 1) * base.axes @ mapping)
    if not choice.refined:
        return mapping, None
    return refine(mapping, training.rows, training.codes, training.weights, training.means, training.pooled)
