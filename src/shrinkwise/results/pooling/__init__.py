"""Effect sizes, and the tables and words of pooled inference."""
