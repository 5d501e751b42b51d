"""A metric that tunes itself: its candidates, their search by out-of-fold retrieval, and a refinement."""

from rgml_numba.methods.auto.choice import Choice
from rgml_numba.methods.auto.method import Auto

__all__ = ["Auto", "Choice"]
