"""The geometry of positive definite matrices, real or complex, on plain arrays.

Each function takes a `geometry`, which is `AffineInvariant()` by default. Arguments of shape (..., p, p)
broadcast as in NumPy. A matrix that is not finite, Hermitian and positive definite raises a ValueError that
gives its index, or with `strict=False` gives NaN and spoils no other result. Symmetry and rank are judged to
the precision that the matrices come in, and results are float64 or complex128.
No result depends on the rest of its batch, or on the number of threads.
"""

from rgml_numba.manifolds.geometries.affine_invariant import AffineInvariant
from rgml_numba.manifolds.geometries.bures_wasserstein import BuresWasserstein
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.log_euclidean import LogEuclidean
from rgml_numba.spd.centres import certify_mean, mean, median, recenter
from rgml_numba.spd.distances import distance, pairwise
from rgml_numba.spd.maps import exp, geodesic, log
from rgml_numba.spd.vectors import coordinates, from_tangent_vectors, tangent_vectors

__all__ = [
    "AffineInvariant",
    "BuresWasserstein",
    "Geometry",
    "LogEuclidean",
    "certify_mean",
    "coordinates",
    "distance",
    "exp",
    "from_tangent_vectors",
    "geodesic",
    "log",
    "mean",
    "median",
    "pairwise",
    "recenter",
    "tangent_vectors",
]
