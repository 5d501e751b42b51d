"""The learned `Metric`, and distances and neighbours under it."""
