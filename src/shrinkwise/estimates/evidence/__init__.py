"""What a unit of a mixed model knows: its own counts, and the effects that it shares."""
