"""The parts of the beta prior's fit: its objective, its penalty and its draws."""
