"""Regression with doubtful terms.

One pass turns the rows into a Gram matrix per fold (`rows`, `folds`, `moments`). Every estimator
is small dense algebra on those (`problem`, `training`, `estimators`). Only residuals and robust
standard errors (`inference`) read the rows again.
"""
