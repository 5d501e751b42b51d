"""Manifolds, points, tangent vectors and matrix functions."""
