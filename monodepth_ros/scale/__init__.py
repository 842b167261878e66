"""Metric scale estimation from anchors (scale references), filtered over time."""
