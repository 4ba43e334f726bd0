"""Factors with many levels, for both jobs: their sums, equations and variance components."""
