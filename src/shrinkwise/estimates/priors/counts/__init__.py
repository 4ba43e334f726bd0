"""Beta and gamma priors for counts, which share their formulas through a `CountLaw`."""
