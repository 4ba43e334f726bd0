"""Plots of a fit, on matplotlib axes."""
