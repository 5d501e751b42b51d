"""The one place where users' X and y become arrays: frames, labels, supervision and summaries."""
