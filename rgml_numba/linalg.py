"""Functions of symmetric matrices, or of stacks of them."""

from rgml_numba.geometry.linalg import cholesky, eigh, expm, invsqrtm, logdet, logm, powm, sqrtm

__all__ = ["cholesky", "eigh", "expm", "invsqrtm", "logdet", "logm", "powm", "sqrtm"]
