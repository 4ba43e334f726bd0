"""What users call and get back: the entry points, the fits, their summaries and saved files."""
