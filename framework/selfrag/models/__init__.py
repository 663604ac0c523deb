"""Loading, LoRA and inference for generators and cross-encoders."""
