"""Each public function beside its peer, at several sizes, for `benchmarks.sweep` and `benchmarks.report`."""

from benchmarks.cases import fits, geometries, geometry, matrices, others, serving
from benchmarks.cases.case import LEVELS, Case

CASES = [case for module in (fits, matrices, serving, geometry, geometries, others) for case in module.cases()]
__all__ = ["CASES", "LEVELS", "Case"]
