"""Adaptation of a neural model to one recording."""
