"""From a labelled table to whitened pairs of rows."""
