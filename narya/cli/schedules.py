"""`narya schedules`."""

from narya.cli.options import command


@command("schedules")
def schedules() -> None:
    """List schedules."""
