"""Stochastic gradient descent, one row a step: its settings, raw state, streams and epochs."""
