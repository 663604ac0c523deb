"""Synthetic questions, for the splits that have no real ones."""
