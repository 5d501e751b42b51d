"""Geometries of positive definite matrices: a file of formulas for each, and what follows from any of them."""
