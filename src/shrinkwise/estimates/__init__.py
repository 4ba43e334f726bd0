"""Many noisy estimates: from checked units to a rule that shrinks them."""
