"""A small network on top of RGML's map. Fitting one needs the `deep` extra; using one needs only NumPy."""

from rgml_numba.deep.fitting import fit_head
from rgml_numba.deep.model import DeepHead, Head

__all__ = ["DeepHead", "Head", "fit_head"]
