"""The strategies and laws that test this library, for your own manifolds, losses, divergences and methods.

Each `check_` function tries its laws on seeded examples, and raises an AssertionError that names any it breaks.
"""

from rgml_numba.core.errors import needs_extra

with needs_extra("testing"):
    from rgml_numba.testing.cost_laws import check_divergence, check_loss
    from rgml_numba.testing.manifold_laws import check_manifold
    from rgml_numba.testing.method_laws import check_method
    from rgml_numba.testing.strategies import points, spd_matrices, tangents

__all__ = [
    "check_divergence",
    "check_loss",
    "check_manifold",
    "check_method",
    "points",
    "spd_matrices",
    "tangents",
]
