"""RGML and the other methods, the `Metric` they return, and model files."""
