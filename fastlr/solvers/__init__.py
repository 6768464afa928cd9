"""One file for each algorithm, and one that chooses among them."""
