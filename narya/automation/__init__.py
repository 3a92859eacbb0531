"""Work with nobody typing: monitors, intercom, schedules and workflows."""
