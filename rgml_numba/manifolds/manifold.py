"""The abstract manifold."""

from dataclasses import dataclass
from typing import ClassVar

from rgml_numba.core.validation import as_count


@dataclass(frozen=True)
class Manifold:
    """A space whose points and tangent vectors are stacks of K + 1 matrices of size p×p.

    Subclass it, and register each operation that you need, as in `@rg.distance.register`. An implementation
    gets the operation's arguments by position, each in one type whoever calls it: a `Point`, a `Tangent`, a
    float `t`, an integer `seed`, and a float64 array in `project` and `riemannian_gradient`.

    A formula belongs to one class and is never inherited, so an operation that a manifold has not registered
    raises an error that names both. The solvers need only `inner`, one of `exp` and `retract`, and one of
    `transport` and `project`.

    Parameters
    ----------
    p
        The size of each matrix.
    K
        The number of matrices after the first.

    Examples
    --------
    >>> class Flat(rg.Manifold):
    ...     pass
    >>> @rg.distance.register
    ... def _(M: Flat, x, y):
    ...     return float(np.linalg.norm(x.matrices - y.matrices))
    >>> rg.distance(Flat(1), rg.Point([[[1.0]]]), rg.Point([[[4.0]]]))
    3.0
    """

    p: int
    K: int = 0
    unit_determinant: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", as_count(self.p, "p"))
        object.__setattr__(self, "K", as_count(self.K, "K", at_least=0))

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the matrices of a point or a tangent: (K + 1, p, p)."""
        return self.K + 1, self.p, self.p


def require_manifold(M: Manifold) -> Manifold:
    """M, if it is one."""
    if not isinstance(M, Manifold):
        raise ValueError(f"M must be a manifold, such as rg.SPDProduct(p), not a {type(M).__name__}")
    return M


class UnregisteredError(NotImplementedError, ValueError):
    """A user's type lacks something that was asked of it."""
