"""Fits along a grid of penalties, for every family, and the choice among them."""
