"""Teachers, annotation and synthetic questions."""
