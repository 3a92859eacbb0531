"""Seeing, undoing and applying what a session did to files."""
