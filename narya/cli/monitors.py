"""`narya monitors`."""

from narya.cli.options import command


@command("monitors")
def monitors() -> None:
    """List monitors."""
