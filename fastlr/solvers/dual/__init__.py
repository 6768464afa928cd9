"""Damped dual coordinate ascent. ascent.py states the method, and docs/dual.md derives it."""
