"""Splitting documents into passages."""
