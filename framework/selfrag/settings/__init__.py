"""A run's settings: their schema, the profiles, their migrations and their part in fingerprints."""
