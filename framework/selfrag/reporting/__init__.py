"""Cards and tables, from plain results."""
