"""From the cells under a header to the rows and columns that a fit needs."""
