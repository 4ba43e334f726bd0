"""The exact likelihoods of counts, binomial and Poisson, and the shapes of their posteriors."""
