"""Manifolds, their points and tangent vectors, and the operations on them."""
