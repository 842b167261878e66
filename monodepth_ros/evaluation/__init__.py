"""Scoring against measured depth."""
