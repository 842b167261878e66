"""The web page for labeling which of two points is nearer."""
