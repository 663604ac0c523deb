"""Loading models, their LoRA adapters, tokenisation and prompt formats, for generators and cross-encoders."""
