"""Covariances of windows and trials: each on its own, or as the classes of one RGML problem."""
