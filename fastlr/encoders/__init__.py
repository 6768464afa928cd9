"""From raw cells to the columns of a matrix: numbers, categories, crosses and text."""
