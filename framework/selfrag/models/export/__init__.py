"""A trained generator in formats that other programs load."""
