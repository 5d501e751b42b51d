"""Differences, losses, the RGML problem, its solvers and its checks."""
