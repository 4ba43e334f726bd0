"""A table of results as people read it, in a terminal or on a page: its order, digits and key."""
