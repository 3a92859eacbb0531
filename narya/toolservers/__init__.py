"""Keeping tool servers up, and knowing the truth about them."""
