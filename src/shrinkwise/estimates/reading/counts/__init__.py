"""Counts in a table: successes in trials, events over exposure, and those that are suppressed."""
