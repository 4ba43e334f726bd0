"""Normal priors and their mixtures, when the noise is Student's t."""
