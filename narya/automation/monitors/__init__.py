"""Commands that run in the background of a session, and tell its model what they print."""

from narya.automation.monitors.monitors import Monitors

__all__ = ["Monitors"]
