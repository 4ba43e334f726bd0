"""What a regression's summary says first: which terms matter, and how well it predicts."""
