"""The abstract manifold, and how an operation finds its formula for one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, ClassVar, TypeVar

from rgml_numba.core.generic import Open, door_to
from rgml_numba.core.validation import as_count

_Function = TypeVar("_Function", bound=Callable[..., Any])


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


_FORMULAS: dict[Any, Any] = {}
"""For each operation, its formulas by the exact class of the manifold."""


def operation(function: _Function) -> Open[_Function]:
    """Give a function, whose first argument is a manifold, a `register` and an empty table of formulas."""
    table = singledispatch(function)
    _FORMULAS[function] = table.registry
    return door_to(table)(function)


def formula(operation: Open[_Function], M: Manifold) -> _Function:
    """What is registered for M's own class. A parent's formula may be wrong for it, so none is looked for."""
    found: _Function | None = _FORMULAS[operation].get(type(M))
    if found is not None and isinstance(M, Manifold):
        return found
    name, kind = operation.__name__, type(require_manifold(M)).__name__  # type: ignore[attr-defined]
    raise UnregisteredError(f"{kind} has no {name}: add one with @rg.{name}.register")


def has(M: Manifold, operation: Open[Any]) -> bool:
    """Whether M's class has registered this operation."""
    return type(M) in _FORMULAS[operation]
