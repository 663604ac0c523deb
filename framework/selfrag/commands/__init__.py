"""What each verb does beyond a stage. ``api`` calls these; ``cli`` only parses and prints."""
