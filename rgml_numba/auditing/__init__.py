"""Judging the labels of a table, and reviewing them. docs/wrong-labels.md is the manual."""
