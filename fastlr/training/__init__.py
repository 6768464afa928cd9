"""Data and settings in, a Model out. The estimators and the command both call these."""
