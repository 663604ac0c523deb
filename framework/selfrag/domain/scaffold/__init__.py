"""``selfrag new``: writing a plugin that runs unedited."""
