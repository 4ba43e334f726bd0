"""The largest inputs accepted. Each is checked before any large array is made."""

MAX_OUTCOMES = 64
MAX_DESIGN_COLUMNS = 2_000
MAX_PRIOR_COEFFICIENTS = 2_000  # covariate columns times outcomes
MAX_SPLINE_COLUMNS = 200
MAX_FORMULA_CHARACTERS = 50_000
