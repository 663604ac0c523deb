"""Verified facts: reading them, retrieving them, and detecting the texts that contradict them."""
