"""Standard errors, tests and intervals for a fitted model."""
