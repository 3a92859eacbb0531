"""`narya workflows`."""

from narya.cli.options import command


@command("workflows")
def workflows() -> None:
    """List workflows."""
