"""What is minimised, and the proof of how near a point is to the minimum."""
