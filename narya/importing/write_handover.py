"""Making a handover's edits in an agent's file, and taking them back."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from narya.config.editing import ConfigFile, edit_lock
from narya.config.loading import unreadable
from narya.config.text_edits import patch_between
from narya.errors import NaryaError
from narya.home import Home
from narya.importing.entry_command import is_narya
from narya.importing.entry_parts import Document, command_line, env_of, runs_through_narya, table_at
from narya.importing.entry_transport import bridge_command, restored, with_command
from narya.importing.handover_record import Change, FileRecord, read_record, write_record
from narya.importing.plan_handover import Step
from narya.importing.write_file import AgentFile


def apply(home: Home, path: Path, steps: Sequence[Step]) -> None:
    """Edit one file. Raises `NaryaError`, with the file unchanged, if that fails."""
    with edit_lock(home):
        record, file, transports = read_record(home), AgentFile(path), _transports(home)
        kept = record.setdefault(str(path), FileRecord(changes=[], patches=[]))
        intended = deepcopy(file.document)
        for step in steps:
            declared = step.origin.declared
            table = table_at(intended, *declared.table)
            if repr(table.get(declared.name)) != repr(declared.written):
                raise unreadable(path, f'"{declared.name}" has just been edited; run this again')
            if step.after is None:
                _merge(home, table, step)
            else:
                table[declared.name] = step.after
            place = (list(declared.table), declared.name)
            others = [each for each in kept["changes"] if (each["table"], each["name"]) != place]
            kept["changes"] = [*others, _change(step, transports.get(step.server))]
        text = file.text_for(intended)
        kept["patches"].append(patch_between(file.text, text))
        # The record is written first, so that no crash leaves an edit that cannot be undone.
        write_record(home, record)
        file.save(text)


def undo(home: Home, path: Path, dry_run: bool) -> list[tuple[str, str]]:
    """Take back the edits to one file. Returns each entry's name and what became of it."""
    with edit_lock(home):
        record = read_record(home)
        if (kept := record.pop(str(path), None)) is None:
            return []
        if not path.exists():
            raise unreadable(path, "it is gone; handover.json keeps its entries, so put it back to undo them")
        file, transports, outcomes = AgentFile(path), _transports(home), []
        intended = deepcopy(file.document)
        for change in kept["changes"]:
            outcome = _undo_change(intended, change, kept)
            then, now = change.get("configured"), transports.get(change["server"])
            if then and now and (keys := [key for key in now if then.get(key) != now[key]]):
                outcome += f"; it lacks your later edits to {', '.join(keys)} in config.toml"
            outcomes.append((change["name"], outcome))
        text = file.text_for(intended, kept["patches"])
        if not dry_run:
            if text != file.text:
                file.save(text)
            write_record(home, record)
    return outcomes


def _transports(home: Home) -> dict[str, Document]:
    """Each server's transport in config.toml. A broken config must not stop an undo."""
    with suppress(NaryaError):
        servers, keys = ConfigFile(home).servers, ("command", "args", "cwd", "url", "headers")
        return {name: {key: table_at(entry).get(key) for key in keys} for name, entry in servers.items()}
    return {}


def _change(step: Step, configured: Document | None) -> Change:
    declared = step.origin.declared
    copied = list(env_of(declared.entry)) if "command" in step.origin.entry else None
    return Change(
        table=list(declared.table),
        name=declared.name,
        server=step.server,
        project=str(declared.project) if declared.project else None,
        copied=declared.change["copied"] if declared.change else copied,
        before=declared.entry,
        after=step.after,
        configured=declared.change.get("configured") if declared.change else configured,
    )


def _merge(home: Home, table: Document, step: Step) -> None:
    declared, bridge = step.origin.declared, bridge_command(home)
    dialect = declared.source.dialect
    del table[declared.name]
    for entry in filter(is_narya, map(table_at, table.values())):
        if entry.get("disabled") or entry.get("enabled") is False:
            continue
        words = command_line(entry)[1:]
        if words == bridge[1:]:
            # This entry has no --only, so it offers every server already.
            return
        if words[:-1] == [*bridge[1:], "--only"]:
            _set_only(entry, list(dict.fromkeys([*_only(entry), step.server])))
            return
    # A project's entry would hide a user-level one of the same name.
    name = "narya-project" if declared.project else "narya"
    while name in table:
        name += "-merged"
    empty = {"type": dialect.entry_type} if dialect.entry_type else {}
    table[name] = with_command(empty, dialect, [*bridge, "--only", step.server], {})


def _undo_change(document: Document, change: Change, kept: FileRecord) -> str:
    table, name, after = table_at(document, *change["table"]), change["name"], change["after"]
    if after is None:
        return _unmerge(document, change)
    if name not in table:
        recorded = {each["name"] for each in kept["changes"] if each["table"] == change["table"]}
        renamed = (key for key in table if runs_through_narya(table[key], change["server"]))
        name = next((key for key in renamed if key not in recorded), name)
    if not runs_through_narya(table.get(name), change["server"]):
        return "left as it is, since it no longer runs through Narya"
    table[name] = restored(table[name], change["before"], after)
    return "restored"


def _unmerge(document: Document, change: Change) -> str:
    table = document
    for key in change["table"]:
        table = table.setdefault(key, {})
    for name, entry in list(table.items()):
        if change["server"] in (servers := _only(entry)):
            _set_only(entry, [server for server in servers if server != change["server"]])
            if servers == [change["server"]]:
                del table[name]
    if change["name"] in table:
        return "left as it is, since the file has an entry of that name"
    table[change["name"]] = change["before"]
    return "restored"


def _only(entry: Document) -> list[str]:
    """The servers that a merged entry names after --only."""
    words = command_line(entry)
    return words[-1].split(",") if words[-2:-1] == ["--only"] and is_narya(entry) else []


def _set_only(entry: Document, servers: list[str]) -> None:
    entry["args" if entry.get("args") else "command"][-1] = ",".join(servers)
