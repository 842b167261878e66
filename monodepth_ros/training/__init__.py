"""Offline training. No other package imports torch."""
