"""Raheem, Doksum and Ahmed (2011): shrinkage and the lasso in partially linear models."""
