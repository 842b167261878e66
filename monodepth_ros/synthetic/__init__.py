"""Procedural scenes with exact depth. World frame: meters, z up, ground at z = 0."""
