"""Lasso and ridge from the rows themselves, for a design too wide for a Gram matrix."""
