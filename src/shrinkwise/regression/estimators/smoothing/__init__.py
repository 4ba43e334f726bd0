"""How much each spline may bend, by restricted maximum likelihood (REML)."""
