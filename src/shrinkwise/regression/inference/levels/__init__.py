"""Standard errors and held-out errors, where rows fall into many levels."""
