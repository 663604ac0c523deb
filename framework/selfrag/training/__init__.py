"""LoRA training of the critic and the generator."""
