"""Likelihoods of means of rows, whose noise need not be normal, and the choice among them."""
