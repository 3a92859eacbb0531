import json
import shutil
import subprocess
import sys

import pytest

from narya._util import limits
from narya.cli.health import format_health
from narya.config.package_servers import with_package_servers
from narya.testing import sample_server
from tests.api.raw import ask
from tests.support import eventually, ready_host
from tests.workspace.support import write

RUN = {"command": "run"}


def claim_title(folder, version="1"):
    write(folder / "narya-package.toml", f'version = "{version}"\nextensions.title = "true"')


async def test_a_package_is_installed_updated_and_removed_with_no_restart(home, tmp_path):
    async with ready_host({}, home=home) as host:
        client, folder = host.client, host.home.packages / "notes"
        source = tmp_path / "notes"
        claim_title(source)
        write(source / ".mcp.json", json.dumps({"jot": sample_server()}))
        write(source / "commands/list.md", "List them.")
        host.home.packages.mkdir()
        source.rename(folder)

        async def environment():
            return (await client.call("jot", "about"))["structuredContent"]["env"]

        async def entries():
            ladder = await client.ladder(directory=str(tmp_path))
            return [each.name for each in ladder.items if each.origin == "package"]

        await eventually(client.tool_servers)
        assert (await client.package("notes")).servers == ["jot"]
        assert "jot (package notes)" in format_health((await ask(host, "GET /v1/tool-servers")).json)
        assert (await environment())["CLAUDE_PLUGIN_ROOT"] == str(folder.resolve())
        assert (host.home.path / "package-data/notes").samefile((await environment())["CLAUDE_PLUGIN_DATA"])
        assert await entries() == ["notes:list"]

        claim_title(folder, "2")
        assert (await client.package("notes")).version == "2"
        assert (await environment())["NARYA_PACKAGE_VERSION"] == "2"

        shutil.rmtree(folder)
        await client.reload_config()
        assert (await client.tool_servers(), await entries()) == ([], [])
        records = sorted((await client.records(type="package")).items, key=lambda each: int(each.id))
        assert [(each.type, each.data["version"]) for each in records] == [
            ("package.installed", "1"),
            ("package.updated", "2"),
            ("package.removed", "2"),
        ]


async def test_a_broken_package_and_a_tie_are_diagnostics(home):
    claim_title(home / "packages/a")
    claim_title(home / "packages/b")
    write(home / "packages/broken/hooks/hooks.json", "{")
    tie_breaks = {}
    async with ready_host({}, home=home, extensions=tie_breaks) as host:
        client = host.client

        async def holders():
            packages = (await client.packages()).items
            return [each.name for each in packages if any(slot.active for slot in each.extensions)]

        broken, tie = at_start = (await client.host()).diagnostics
        assert "hooks/hooks.json: line 1" in broken
        assert (await client.package("broken")).problem in broken
        assert "one of: a, b" in tie
        assert await holders() == []

        tie_breaks.update(title="b", compaction="a")
        await client.reload_config()
        assert await holders() == ["b"]
        assert "extensions.compaction" in (await client.config()).diagnostics[1]
        assert (await client.host()).diagnostics == at_start

        first = await client.packages(limit=2)
        assert [each.name for each in (await client.packages(cursor=first.next_cursor)).items] == ["broken"]


@pytest.mark.parametrize(
    ("declared", "packages", "expected"),
    [
        ({"s": {"url": "u"}}, {"a": {"s": RUN}}, {"s": {"url": "u"}}),
        ({"s": {"enabled": False}}, {"a": {"s": RUN}}, {"s": RUN | {"enabled": False}}),
        ({"s": {"deny": ["y"]}}, {"a": {"s": RUN | {"deny": ["x"]}}}, {"s": RUN | {"deny": ["x", "y"]}}),
    ],
)
def test_the_users_config_wins_a_name_and_adjusts_a_packages_server(declared, packages, expected):
    assert with_package_servers(declared, packages, [])[0] == expected


def test_a_package_with_too_many_servers_costs_only_its_own():
    many, diagnostics = dict.fromkeys(map(str, range(limits.SERVERS)), RUN), []
    entries, _ = with_package_servers({"mine": RUN}, {"a": many, "b": {"s": RUN}}, diagnostics)
    assert list(entries) == ["mine", "s"]
    assert 'package "a"' in diagnostics[0]


def test_a_host_with_no_package_does_not_load_the_reader(home):
    script = """
import sys, trio, narya
async def main():
    async with narya.open_host(sys.argv[1], {"extensions": {"title": "a"}}) as host:
        print((await host.client.host()).diagnostics, [m for m in sys.modules if "narya.packages" in m])
trio.run(main)
"""
    output = subprocess.check_output([sys.executable, "-c", script, str(home)], text=True)
    assert output == "['config: extensions.title: no installed package claims that slot'] []\n"
