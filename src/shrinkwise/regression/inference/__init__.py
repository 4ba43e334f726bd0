"""What follows from a fit: covariances, tests, risk and predictions."""
