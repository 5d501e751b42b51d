"""The compiled block solver: each class matrix in closed form, then a step of the centre."""
