"""The built-in tools, which work on a session's files."""
