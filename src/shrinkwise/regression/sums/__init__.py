"""From rows to small matrices: every pass that a fit itself makes."""
