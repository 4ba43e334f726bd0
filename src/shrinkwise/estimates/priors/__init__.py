"""Prior families. A `Family` fits a `Prior` to a `Training`, and a prior gives a `Posterior`."""
