"""Models with 8-bit weights on OpenVINO. Converting one needs torch, and running it does not."""
