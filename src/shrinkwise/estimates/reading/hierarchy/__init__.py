"""How a mixed model reads a table: its rows, their adjustment, and each unit's centre."""
