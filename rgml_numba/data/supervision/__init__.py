"""What `fit` takes as `y`: labels, tuples of rows, and richer targets."""
