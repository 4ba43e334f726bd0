"""The numerics of regression. What users call and get is in `shrinkwise.results.regression`.

`sums` turns the rows into a Gram matrix per fold, and `loss` reads those as a quadratic and a
deviance. `estimators` is small dense algebra on the quadratic. Only `inference` reads the rows
again. `options` says what to fit, and `fitted` fits it.
"""
