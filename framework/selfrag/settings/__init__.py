"""A run's settings: their schema, their defaults by recipe and profile, and their migrations."""
