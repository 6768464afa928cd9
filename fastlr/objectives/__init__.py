"""Goes with solvers/sgd.py."""
