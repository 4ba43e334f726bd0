"""Plots of a regression."""
