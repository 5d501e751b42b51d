"""Choosing rows: the bounded sample of a summary, and folds."""
