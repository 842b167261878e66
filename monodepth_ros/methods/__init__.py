"""Depth estimation methods, their model files and their inference sessions."""
