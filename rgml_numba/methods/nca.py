"""Neighbourhood Components Analysis."""

from dataclasses import dataclass

from rgml_numba.core.storable import storable
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.soft_neighbours import learn_from_neighbours
from rgml_numba.methods.shared.training import Training, labelled_by_class, learner
from rgml_numba.metric.linear import Metric


@storable("rgml.NCA")
@dataclass(frozen=True)
class NCA(Learner[Metric]):
    """Neighbourhood Components Analysis (Goldberger, Roweis, Hinton and Salakhutdinov, 2004).

    Row i picks another row j with probability ∝ exp(−|Lx_i − Lx_j|²), and the cost is the expected number of
    rows that pick one of another class. It is not convex, so the result is a local minimum. An earlier `Metric`
    can be the `start` of `fit`.

    Parameters
    ----------
    n_components
        How many dimensions the result has. None keeps them all.
    tol
        It has converged when ten iterations lower the cost by less than this share.
    max_iter
        The most iterations.
    batch_size
        The rows are dealt into batches of about this many and pick within their own, so time grows linearly
        with the rows. None is one batch up to 10,000 rows, and 2,000 past that.

    Examples
    --------
    >>> rg.transform(rg.fit(rg.NCA(n_components=2), X, y), X).shape
    (178, 2)
    """

    n_components: int | None = None
    tol: float = 1e-3
    max_iter: int = 5000
    batch_size: int | None = None


@learner(NCA, resumes=True)
def _fit_nca(method: NCA, training: Training) -> Metric:
    return learn_from_neighbours(training, *labelled_by_class(training))
