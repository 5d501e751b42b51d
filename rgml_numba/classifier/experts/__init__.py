"""The experts whose evidence the classifier blends."""
