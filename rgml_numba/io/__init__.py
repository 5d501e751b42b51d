"""Model files and their migrations, and reading and writing tables."""
