"""What people read: summaries, plots and the report."""
