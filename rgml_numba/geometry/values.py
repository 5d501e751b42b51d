"""Points and tangent vectors: K + 1 stacked p×p matrices, centre first."""

from dataclasses import dataclass

from rgml_numba.base.values import ArrayValue, Floats


@dataclass(frozen=True, eq=False)
class Point(ArrayValue):
    """θ = (A, {A_k})."""

    matrices: Floats

    @property
    def center(self) -> Floats:
        """A, of shape (p, p)."""
        center: Floats = self.matrices[0]
        return center

    @property
    def classes(self) -> Floats:
        """The A_k, of shape (K, p, p)."""
        return self.matrices[1:]
