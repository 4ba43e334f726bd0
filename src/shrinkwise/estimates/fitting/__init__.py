"""Choosing among families: cross-fitting, the blend and its risk."""
