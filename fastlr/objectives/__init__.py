"""What is minimised: a loss over the rows, and a penalty on the weights."""
