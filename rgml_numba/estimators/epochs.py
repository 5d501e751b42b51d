"""From trials to their covariance matrices, as a step of a scikit-learn pipeline."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.outcomes import MAX_ITER
from rgml_numba.core.validation import as_numbers
from rgml_numba.core.values import Floats
from rgml_numba.covariance.batches import Windows
from rgml_numba.covariance.losses import Loss, StudentT
from rgml_numba.covariance.windows import Covariances
from rgml_numba.data.notices import gathered
from rgml_numba.estimators.parameters import NestedParameters
from rgml_numba.signals.covariances import covariances

_STUDENT = StudentT(3.0)
_TRANSPOSED = "X.transpose(0, 2, 1)"
_SHORT, _PULL = 40, 0.2
"""On longer trials a pull gained no accuracy, and it takes three times as long."""
_FLOOR = 0.01
"""Of a channel's usual variance, at the trial's own level. Distances go by logarithms, so one faint channel
would otherwise outweigh all the others."""


class OnTrials(NestedParameters):
    """An estimator whose X has three axes, the second of which counts the channels."""

    n_channels_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _trials(self, X: ArrayLike, reset: bool) -> NDArray[Any]:
        if not reset and not hasattr(self, "n_channels_"):
            check_is_fitted(self)
        trials = as_numbers(X, "X", allow_complex=True)
        if trials.ndim != 3 or not trials.size:
            raise ValueError(f"X must have shape (trials, channels, times), but has shape {trials.shape}")
        if not reset and trials.shape[1] != self.n_channels_:
            swapped = ": its last two axes seem to be swapped" * (trials.shape[2] == self.n_channels_)
            raise ValueError(f"X has {trials.shape[1]} channels, but the fit had {self.n_channels_}{swapped}")
        return trials


@dataclass(eq=False, repr=False)
class EpochCovariances(TransformerMixin, OnTrials, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """The covariance matrix of each trial of X, whose shape is (trials, channels, times) as in MNE.

    This is `rg.covariances` for scikit-learn. `transform` estimates each trial alone, so no test trial informs
    another. A trial that has no estimate raises a ValueError that gives its index.

    Parameters
    ----------
    loss
        A loss such as `rg.Gaussian()` or `rg.Tyler()`. Student's bears artefacts, and unlike Tyler's it learns
        each trial's power along with its shape.
    ridge
        How far each matrix shrinks toward its own diagonal, or "auto". That aims at the likelihood, and
        shrinks more than suits a classifier. With any ridge, a channel that drops out of a trial keeps a
        hundredth of its usual variance beside the other channels.
    lam
        How strongly each matrix is pulled toward the centre of the training trials, or "auto". None is 0.2
        for trials of under 40 times, and otherwise 0.
    centered
        Whether the signals' mean is known to be zero. Otherwise each trial's own location is estimated.
    tol
        The norm of the Riemannian gradient at which to stop.
    max_iter
        The most steps for each trial.

    Attributes
    ----------
    lam_
        The pull that `transform` uses.
    center_
        The centre of the training trials, or None if `lam_` is 0.
    variances_
        Each channel's usual variance, which is the upper quartile over the training trials.

    Examples
    --------
    >>> from rgml_numba.estimators import EpochCovariances
    >>> EpochCovariances().fit_transform(np.random.default_rng(0).normal(size=(20, 4, 100))).shape
    (20, 4, 4)
    """

    loss: Loss = _STUDENT
    ridge: Any = 0.01
    lam: Any = None
    centered: bool = False
    tol: float = 1e-3
    max_iter: int = 500

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the channels' usual variances, and the centre of the trials if `lam` calls for one."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Floats:
        """Fit, and return the trials' matrices, of shape (trials, channels, channels)."""
        trials = self._trials(X, reset=True)
        _, channels, times = trials.shape
        lam = _PULL * (times < _SHORT) if self.lam is None else self.lam
        result = self._estimate(Windows.of(trials, True, _TRANSPOSED), lam=lam)
        self.n_channels_, self.lam_, self.center_ = channels, result.lam, result.center
        self.variances_ = np.sort(result.matrices.diagonal(0, 1, 2).real, axis=0)[3 * len(trials) // 4]
        return self._floored(result)

    def transform(self, X: ArrayLike) -> Floats:
        """The trials' matrices, of shape (trials, channels, channels)."""
        with gathered():  # the fit has settled which axis is which
            trials = Windows.of(self._trials(X, reset=False), True, _TRANSPOSED)
        return self._floored(self._estimate(trials, lam=self.lam_, center=self.center_))

    def set_output(self, *, transform: str | None = None) -> Self:
        """No table can hold the matrices, so they stay an array. A pipeline's later steps can return one."""
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> None:
        """None, since matrices have no columns to name."""

    def _floored(self, result: Covariances) -> Floats:
        matrices = np.array(result.matrices)
        if np.any(result.ridge):
            variances = np.einsum("kii->ki", matrices).real
            levels = np.sort(variances / self.variances_)[:, self.n_channels_ // 2, None]
            np.maximum(variances, _FLOOR * levels * self.variances_, out=variances)
        return matrices

    def _estimate(self, trials: Any, **pull: Any) -> Covariances:
        options = self.loss, self.centered, self.ridge, self.tol, self.max_iter
        result = covariances(trials, *options, **pull)
        if len(bad := np.flatnonzero(result.outcomes > MAX_ITER)):
            others = f" ({len(bad):,} trials have none)" * (len(bad) > 1)
            reason = result.failures[bad[0]].replace("change channels_first", f"pass {_TRANSPOSED}")
            raise ValueError(f"trial {bad[0]} of the {trials.count:,} in X has no covariance: {reason}{others}")
        if len(slow := np.flatnonzero(~result.converged)):
            message = f"{len(slow):,} trial(s), from trial {slow[0]} on, did not converge: raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return result
