"""Prior families, each behind the interface of `family`."""
