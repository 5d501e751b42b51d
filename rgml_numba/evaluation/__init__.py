"""Protocols, scores and the noise-aware classifier."""
