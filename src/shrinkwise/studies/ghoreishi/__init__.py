"""Ghoreishi (2017): bivariate SURE estimators in heteroscedastic hierarchical normal models."""
