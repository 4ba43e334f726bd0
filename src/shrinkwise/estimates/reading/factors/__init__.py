"""Covariates that hold factors: a column for every level, in an order that ignores their names."""
