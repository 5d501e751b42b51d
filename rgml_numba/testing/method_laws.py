"""What `fit_many`, model files, the estimators and Dask take for granted of any method."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from hypothesis import strategies as st

from rgml_numba.api import fit, transform
from rgml_numba.core.generic import Method, Model, implementation_of
from rgml_numba.core.storable import TAGS
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.weak import Supervision
from rgml_numba.io.model_files import load, save
from rgml_numba.manifolds.manifold import UnregisteredError
from rgml_numba.methods.many import Failure, fit_many
from rgml_numba.testing.laws import laws_in, require, require_close, run_laws
from rgml_numba.testing.samples import definite

_ROWS_PER_CLASS = 25


def check_method(
    method: Method[Any], supervision: Callable[[Floats, Ints], Any] | None = None, examples: int = 5
) -> tuple[str, ...]:
    """Raise an AssertionError that names each law that a method breaks.

    On small generated tables, the method must give a `Model` that maps each row by itself to finite numbers.
    It must leave its arguments alone, depend on no randomness but `seed`, and not mind what the classes are
    called. `fit_many` must agree with `fit`, and a saved model with the original, if its type is `storable`.

    Parameters
    ----------
    method
        A method that is registered with `rg.fit`.
    supervision
        For a method that does not learn from labels: a function from the rows and their classes, which are
        numbered from 0, to its `y`.
    examples
        How many tables to try each law on. They have 4 to 6 features, and 2 to 4 classes of 25 rows.

    Returns
    -------
    tuple of str
        The laws that were tried.

    Examples
    --------
    >>> from rgml_numba import testing
    >>> "the same seed gives the same model" in testing.check_method(rg.RGML(), examples=2)
    True
    """
    implementation_of(method)
    on_labels = the_names_of_the_classes_do_not_matter, fit_many_agrees_with_fit
    laws = [law for law in laws_in(globals(), Table) if supervision is None or law not in on_labels]
    shapes = st.integers(4, 6), st.sampled_from((3, 2, 4))
    tables = st.builds(partial(Table, method, supervision), *shapes, st.integers(0, 2**31))
    with warnings.catch_warnings():
        # It breaks no law to stop short on a made-up table, or to be saved without the method's options.
        warnings.simplefilter("ignore", UserWarning)
        return run_laws(method, laws, tables, examples)


@dataclass(frozen=True)
class Table:
    """Overlapping Gaussian classes, and a method to fit to them."""

    method: Method[Any] = field(repr=False)
    supervision: Callable[[Floats, Ints], Any] | None = field(repr=False)
    p: int
    classes: int
    seed: int

    def draw(self) -> tuple[Floats, Any]:
        """A fresh copy of X and y."""
        rng = np.random.default_rng(self.seed)
        y = rng.permutation(np.arange(_ROWS_PER_CLASS * self.classes) % self.classes)
        white = rng.standard_normal((len(y), self.p)) + rng.standard_normal((self.classes, self.p))[y]
        X = white @ definite(rng, self.p, 5.0) + rng.normal(0, 3, self.p)
        return X, y if self.supervision is None else self.supervision(X, y)

    @cached_property
    def model(self) -> Any:
        return fit(self.method, *self.draw(), seed=self.seed)

    def output(self, model: Any = None) -> Floats:
        return transform(self.model if model is None else model, self.draw()[0]).copy()

    def require_same(self, model: Any, tol: float, what: str) -> None:
        expected = self.output()
        require_close(self.output(model), expected, tol * np.abs(expected).max(), f"an output of {what}")


def fit_gives_a_model_with_finite_output(table: Table) -> None:
    require(isinstance(table.model, Model), f"it gave a {type(table.model).__name__}, not an rg.Model")
    Z, n = table.output(), len(table.draw()[0])
    require(Z.ndim == 2 and len(Z) == n, f"transform gave shape {Z.shape} for {n} rows")
    require(np.isfinite(Z).all(), "transform gave NaN or infinity")
    require(np.ptp(Z, axis=0).any(), "transform gave every row the same place")


def fit_and_transform_leave_their_arguments_alone(table: Table) -> None:
    X, y = table.draw()
    kept_X, kept_y, options = X.copy(), copy.deepcopy(y), repr(table.method)
    model = fit(table.method, X, y, seed=table.seed)
    require(np.array_equal(X, kept_X), "fit changed X")
    require(y == kept_y if isinstance(y, Supervision) else np.array_equal(y, kept_y), "fit changed y")
    require(repr(table.method) == options, "fit changed the method")
    transform(model, X)
    require(np.array_equal(X, kept_X), "transform changed X")
    before = table.output(model)
    X *= -2
    require(np.array_equal(table.output(model), before), "the model changed when X did, after the fit")


def the_same_seed_gives_the_same_model(table: Table) -> None:
    table.require_same(fit(table.method, *table.draw(), seed=table.seed), 1e-12, "a second fit")


def transform_maps_each_row_by_itself(table: Table) -> None:
    Z, X = table.output(), table.draw()[0]
    for rows in ([3], [7, 2, 2, 30]):
        require_close(
            transform(table.model, X[rows]), Z[rows], 1e-6 * np.abs(Z).max(), "an output of a few rows"
        )


def a_saved_model_transforms_as_before(table: Table) -> None:
    if type(table.model) not in TAGS:
        raise UnregisteredError(f"{type(table.model).__name__} is not storable")
    with TemporaryDirectory() as folder:
        save(table.model, path := Path(folder, "model.rgml"))
        table.require_same(load(path), 1e-12, "the loaded model")


def the_names_of_the_classes_do_not_matter(table: Table) -> None:
    X, y = table.draw()
    table.require_same(fit(table.method, X, np.array(list("abcd"))[y], seed=table.seed), 1e-9, "a fit on names")


def fit_many_agrees_with_fit(table: Table) -> None:
    X, y = table.draw()
    first, second = fit_many(table.method, X, y, [np.arange(len(X)), np.arange(5, len(X))], table.seed)
    for member in (first, second):
        require(not isinstance(member, Failure), repr(member))
    table.require_same(first, 1e-9, "its first member")
