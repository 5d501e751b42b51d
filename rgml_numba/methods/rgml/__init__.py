"""Robust Geometric Metric Learning: its pairs, its cost, block descent, and reshaping."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"method": ["RGML"]})
