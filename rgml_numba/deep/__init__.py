"""A small network on top of RGML's map. Fitting one needs the `deep` extra; using one needs only NumPy."""

from rgml_numba.deep.head import DeepHead, Head

__all__ = ["DeepHead", "Head"]
