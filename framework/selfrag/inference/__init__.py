"""Engines run decoding scripts: in this process, in vLLM, or on a completions server."""
