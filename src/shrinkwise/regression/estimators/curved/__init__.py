"""Running the estimators of a quadratic on a loss that is not one."""
