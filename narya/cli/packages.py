"""Listing, installing, updating and removing packages. Only --json needs a host."""

import codecs
from contextlib import suppress

import click

from narya._util.text import one_line, printable
from narya.cli.client import CommandClient, QuietClient
from narya.cli.options import command, confirm, current_home, home_of, home_option, json_option, yes_option
from narya.cli.output import Cell, Styled, note, print_body, print_fields, print_table, say
from narya.cli.package_review import print_candidate, print_code, print_summary
from narya.errors import NaryaError, NoHostError
from narya.home import Home
from narya.operations import GetPackage, ListPackages, ReloadConfig
from narya.packages.install.files import delete_tree
from narya.packages.install.installing import NameNeededError, finish, prepare
from narya.packages.install.review import review_package, saved_review
from narya.packages.install.sources import Source, parse_source, refusal
from narya.packages.install.versions import check_installed, data_folder, installed_names, remove_package
from narya.packages.installed import Packages
from narya.packages.manifest import Manifest, read_package
from narya.packages.origin import read_origin
from narya.wire.codec import encode

_RELOAD_SECONDS = 30


def _complete_name(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    return [name for name in installed_names(home_of(ctx)) if name.startswith(start) and name.isprintable()]


@click.group(invoke_without_command=True, epilog="\b\nExample:\n  narya packages install ./my-package")
@home_option
@json_option
@click.pass_context
def packages(ctx: click.Context, as_json: bool) -> None:
    """List, install, update and remove packages."""
    if ctx.invoked_subcommand:
        return
    home = current_home()
    if as_json:
        print_body(encode(CommandClient(start=True).every(ListPackages())))
    elif rows := [_row(home, name) for name in installed_names(home)]:
        print_table(["NAME", "VERSION", "COMMIT", "SOURCE"], rows)
    else:
        say("No package is installed. Add one with: narya packages install SOURCE")


def _row(home: Home, name: str) -> list[Cell]:
    try:
        version = _read(home, name).version
    except NaryaError as error:
        return [name, Styled("broken", "red"), "", error.message]
    if not (origin := read_origin(home, name)):
        return [name, version or "", "", "put there by hand"]
    return [name, version or "", (origin.commit or "")[:12], origin.source]


def _read(home: Home, name: str) -> Manifest:
    try:
        return read_package(home.packages / name, data_folder(home, name), name=name)
    except ValueError as error:
        raise refusal(f"{name} cannot be used: {error}") from None


@command("packages install ./my-package", "packages install owner/marketplace --name plugin")
@click.argument("source")
@click.option("--name", help="The plugin to take from a marketplace, or another name for the package.")
@click.option("--ref", help="A branch, a tag or a whole commit id.")
@yes_option
def install(source: str, name: str | None, ref: str | None, is_confirmed: bool) -> None:
    """Install from a folder, a git URL or a GitHub owner/repo.

    It first shows the code that would run, and asks.
    """
    try:
        _install(current_home(), parse_source(source, ref), name, is_confirmed)
    except NameNeededError as error:
        rows = [[key, one_line(str(each.get("description", "")), 200)] for key, each in error.plugins.items()]
        print_table(["NAME", "ABOUT"], rows, cut_tail=True)
        raise


@command("packages update", "packages update my-package")
@click.argument("name", required=False, shell_complete=_complete_name)
@yes_option
def update(name: str | None, is_confirmed: bool) -> None:
    """Update one package, or all, from its source.

    It first shows what changed, and asks.
    """
    home, failed = current_home(), []
    if name is not None:
        check_installed(home, name)
    for each in [name] if name else installed_names(home):
        if not (origin := read_origin(home, each)):
            note(f"{each} was put there by hand, so it has no source to update from.")
            continue
        try:
            _install(home, Source(origin.source, origin.ref), each, is_confirmed)
        except NaryaError as error:
            note(f"{each}: {error.message}", "red")
            failed.append(each)
    if failed:
        raise refusal(f"Not updated: {', '.join(failed)}")


def _install(home: Home, source: Source, name: str | None, is_confirmed: bool) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def show_output(chunk: bytes) -> None:
        with suppress(OSError):
            click.echo(printable(decoder.decode(chunk), keep="\n\t"), nl=False, err=True)

    with prepare(home, source, name, lambda step: note(step, "dim")) as candidate:
        name, old = candidate.manifest.name, candidate.replaces
        origin = read_origin(home, name)
        if old and origin and origin.ref == source.ref and saved_review(old) == candidate.review:
            say(f"{name} is up to date.")
            return
        print_candidate(candidate)
        if not old and any(data_folder(home, name).glob("*")):
            note(f"\nIt gets the data that an earlier {name} left in {data_folder(home, name)}")
        if not is_confirmed:
            say(f"\nUntil you answer, the whole copy is in {candidate.manifest.source.root}", "dim")
        click.echo()
        confirm(f"{'Update' if old else 'Install'} {name}?", is_confirmed)
        if candidate.manifest.build:
            note(f"Building {name}", "dim")
        finish(home, candidate, show_output)
    say(f"{'Updated' if old else 'Installed'} {name}.")
    _name_servers(home, name)
    _tell_host(home)


@command("packages remove my-package", "packages remove my-package --data")
@click.argument("name", shell_complete=_complete_name)
@click.option("--data", "with_data", is_flag=True, help="Delete its data too, even after an earlier removal.")
def remove(name: str, with_data: bool) -> None:
    """Remove a package, and keep its data."""
    home = current_home()
    data = data_folder(home, name)
    has_data = name in (each.name for each in data_folder(home, "").glob("*"))
    try:
        if name in installed_names(home) or not (with_data and has_data):
            check_installed(home, name)
            remove_package(home, name)
            say(f"Removed {name}.")
            _tell_host(home)
        if has_data and with_data:
            delete_tree(data)
            say(f"Deleted {data}")
        elif has_data and any(data.iterdir()):
            say(f"Its data stays in {data}. To delete it: narya packages remove {name} --data")
    except OSError as error:
        raise home.unwritable(error) from None


@command("packages show my-package")
@click.argument("name", shell_complete=_complete_name)
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a package's source, and the code that it runs."""
    home = current_home()
    check_installed(home, name)
    if as_json:
        print_body(CommandClient(start=True).fetch(GetPackage(name=name)))
        return
    manifest, origin = _read(home, name), read_origin(home, name)
    print_summary(manifest, origin)
    print_code(review_package(manifest), home.packages / name)
    click.echo()
    print_fields({"installed": origin.installed_at if origin else None, "data": str(data_folder(home, name))})


def _name_servers(home: Home, name: str) -> None:
    """Now, and not when a host next starts, so that the package that came first keeps a name."""
    try:
        servers = Packages.read(home, installed_names(home)).servers(home).by_package.get(name)
    except NaryaError as error:
        note(f"Its servers get their names once the config can be read: {error.message}")
    else:
        if servers:
            say(f"Its servers: {', '.join(servers)}")


def _tell_host(home: Home) -> None:
    try:
        QuietClient(home).fetch(ReloadConfig(), _RELOAD_SECONDS)
    except NoHostError:
        pass
    except NaryaError as error:
        note(f"The running host may not have the change yet: {error.message}")


for each in (install, update, remove, show):
    packages.add_command(each)
