"""Training of the neural method."""
