"""Saved models: the file, the schema of each kind, and the migration from format 1."""
