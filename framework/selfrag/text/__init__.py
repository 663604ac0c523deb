"""Text helpers: words, sentences, highlighting and perturbation."""
