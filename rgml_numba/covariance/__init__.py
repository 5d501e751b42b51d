"""Losses, and the scatter matrices that minimise them."""
