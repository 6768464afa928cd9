"""Each family's loss for one row, and the targets that it takes."""
