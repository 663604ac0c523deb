"""A stored run: its folder, opening it, and the indexes, models and decoder that are built from it."""
