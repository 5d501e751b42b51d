"""Errors, input checks and frozen values that every layer shares."""
