"""Local metrics: a gate that divides the classes into regions, and RGML's matrix for each region."""

from rgml_numba.methods.local.method import LocalRGML
from rgml_numba.methods.local.model import LocalMetric

__all__ = ["LocalMetric", "LocalRGML"]
