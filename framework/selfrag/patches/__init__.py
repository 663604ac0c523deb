"""Every use of another library's private parts. The setting ``patches`` turns them all off."""
