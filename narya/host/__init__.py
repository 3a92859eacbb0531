"""Putting a host together, and running it as a process."""
