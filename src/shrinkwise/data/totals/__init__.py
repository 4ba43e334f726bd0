"""Rows that summarise other rows, found by their labels and their numbers."""
