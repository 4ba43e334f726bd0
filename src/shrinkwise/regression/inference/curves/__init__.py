"""What bends: tests, the pairs worth trying, and a check of formulas that are straight."""
