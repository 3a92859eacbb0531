import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import click
import pytest

from narya.cli import health, watch
from narya.cli.output import format_table, screen_rows
from narya.home import Home


def server(name, error=None):
    status = {"status": "down", "lastError": error} if error else {"status": "connected"}
    numbers = dict.fromkeys(("calls", "tools", "catalogueBytes", "pingMs", "attempts"), 1)
    return {"name": name, "since": datetime.now(UTC).isoformat(), **status, **numbers}


def become_a_terminal(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")


@pytest.mark.parametrize("length", [36, 73])
def test_a_long_name_gets_its_own_line_on_a_terminal_and_not_in_a_pipe(capsys, monkeypatch, length):
    name = "n" * length
    servers = [server("a"), server(name), server("b", "it failed " * 9)]
    assert len(health.format_health(servers).splitlines()) == 4
    become_a_terminal(monkeypatch)
    tools = format_table(["SERVER", "TOOL", ""], [[name, "t" * 30, "x" * 99], ["a", "b", "c"]], cut_tail=True)
    for table in (health.format_health(servers), tools):
        lines = click.unstyle(table).splitlines()
        assert name in lines
        assert max(map(len, lines)) <= 80


def test_watch_fits_whole_rows_to_the_screen_and_counts_the_rest(capsys, monkeypatch):
    become_a_terminal(monkeypatch)
    servers = {n: server(f"server-{n}", "x" * 100 + " end" if n % 2 else None) for n in range(70)}
    watch._draw(SimpleNamespace(servers=servers, has_host=True, config_error="broken " * 20))
    shown = click.unstyle(capsys.readouterr().out)
    assert screen_rows(shown) <= 24
    assert shown.count("server-") == shown.count("end") > 0
    assert f"… and {70 - shown.count('server-')} more" in shown


def test_of_many_first_results_only_the_bad_ones_are_listed(capsys, monkeypatch, home):
    servers = [server("bad", "it failed"), *(server(f"good-{n}") for n in range(69))]
    monkeypatch.setattr(health, "read_health", lambda *_, **__: (b"", servers))
    assert not health.show_first_results(SimpleNamespace(home=Home(home)), [])
    shown = capsys.readouterr().out
    assert "good-" not in shown
    assert all(part in shown for part in ("it failed", "69 connected, 1 down", "narya logs NAME"))
