"""Many noisy estimates: `means`, `rates` and `groups`."""
