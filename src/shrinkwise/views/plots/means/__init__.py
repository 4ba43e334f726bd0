"""Plots of many noisy estimates."""
