"""`means`, `rates` and `groups`, and what they return."""
