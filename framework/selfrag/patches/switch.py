"""The ``patches`` setting. Patches change libraries that the whole process shares, so the switch is process-wide."""

_enabled = True


def set_enabled(enabled: bool) -> None:
    """Applies to models and storages that are opened from now on."""
    global _enabled
    _enabled = enabled


def is_enabled() -> bool:
    return _enabled
