"""How a unit's data depend on its true value. Each file is one `Likelihood`, or a part of some."""
