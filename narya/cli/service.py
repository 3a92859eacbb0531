"""Having systemd or launchd run the host."""

import click

from narya.cli.options import command, current_home, home_option
from narya.cli.output import say, waiting
from narya.daemon.service import MANAGERS, NATIVE_MANAGER, installed_service
from narya.home.lock import is_locked, registered_pid


@click.group(epilog="\b\nExample:\n  narya service install")
@home_option
def service() -> None:
    """Have systemd or launchd run the host."""


@command("service install")
def install() -> None:
    """Run the host now, at each login and after a crash."""
    from narya.daemon.service_setup import install_service

    wanted = MANAGERS[NATIVE_MANAGER](current_home())
    with waiting("Installing the service"):
        install_service(wanted)
    say(f"Installed {wanted.file}")
    say(
        f"The host runs under {wanted.manager} (pid {registered_pid(wanted.home)}), and starts at each login."
    )


@command("service uninstall")
def uninstall() -> None:
    """Stop the service and remove it."""
    from narya.daemon.service_setup import uninstall_service

    home = current_home()
    if not (installed := installed_service(home)):
        say(f"No service is installed for {home.path}.")
        return
    with waiting("Removing the service"):
        uninstall_service(installed)
    say(f"Removed {installed.file}")
    if not is_locked(home):
        say("No host is running. `narya start` runs one in the background.")


@command("service print", "service print --for launchd", name="print")
@click.option(
    "--for",
    "manager",
    type=click.Choice(list(MANAGERS)),
    default=NATIVE_MANAGER,
    show_default=True,
    help="Whose file to show.",
)
def print_definition(manager: str) -> None:
    """Show the file that install would write."""
    click.echo(MANAGERS[manager](current_home()).definition(), nl=False)


for each in (install, uninstall, print_definition):
    service.add_command(each)
