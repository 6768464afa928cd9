"""The one input layer: matrices, labels and weights, checked once."""
