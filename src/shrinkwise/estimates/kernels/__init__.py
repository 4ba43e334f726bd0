"""Compiled loops over units."""
