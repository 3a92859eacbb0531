"""Prompts that run at set times, each time in a new session with nobody present."""

from narya.automation.schedules.schedules import Schedules

__all__ = ["Schedules"]
