"""How a normal prior is tuned: the criteria, the search, and draws of its parameters."""
