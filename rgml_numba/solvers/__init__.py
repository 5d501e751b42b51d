"""Objectives, solvers, their `Solution`, and numerical checks. Nothing here knows of RGML."""
