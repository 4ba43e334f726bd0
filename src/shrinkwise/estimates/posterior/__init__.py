"""What follows from the fitted priors: intervals, probabilities, ranks and totals."""
