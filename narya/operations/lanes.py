"""Parallel tracks inside a session."""
