"""Verified facts: their file, their search, and finding the texts that contradict them."""
