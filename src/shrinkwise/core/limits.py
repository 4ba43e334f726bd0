"""The largest inputs accepted. Each is checked before any large array is made."""

MAX_OUTCOMES = 64
MAX_DESIGN_COLUMNS = 2_000
MAX_WIDE_COLUMNS = 100_000  # of a regression that has more columns than rows
MAX_PRIOR_COEFFICIENTS = 2_000  # covariate columns times outcomes
MAX_SPLINE_COLUMNS = 200
MAX_FORMULA_CHARACTERS = 50_000

# A gzip file or a workbook may unpack to this many times its size, within the two bounds.
MAX_COMPRESSION = 100
ANY_UNPACKED_BYTES, MAX_UNPACKED_BYTES = 128 << 20, 2 << 30
MAX_EMPTY_CELLS = 10_000_000  # in the rectangle around a sheet's cells
