"""The stages of ``selfrag run``, one file each, and the runner that skips those whose inputs are unchanged."""
