"""Question files: reading them, finding their gold evidence, and splitting them."""
