"""Effects that are exactly zero."""
