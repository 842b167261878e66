"""Training of the exemplar method."""
