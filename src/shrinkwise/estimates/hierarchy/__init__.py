"""Fitting units that share effects: adjusted rows, and centres that are themselves shrunk."""
