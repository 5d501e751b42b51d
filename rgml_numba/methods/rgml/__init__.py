"""Robust Geometric Metric Learning: its pairs, its cost, block descent, and reshaping."""
