"""A domain plugin: its schema, discovery and scaffold."""
