"""A small network on top of RGML's map. Fitting one needs the `deep` extra; using one needs only NumPy."""

from rgml_numba.deep import fitting as fitting  # registers DeepHead with fit
from rgml_numba.deep.model import DeepHead, Head

__all__ = ["DeepHead", "Head"]
