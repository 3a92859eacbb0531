"""An instance is the one that its caller would have run."""

import json
import os
import shutil
import sys

import psutil
import pytest
import trio

import narya
from narya.home import Home, last_used
from narya.testing import sample_server
from narya.toolservers import pool
from tests.gateway.agents import ERAS, MODERN, OLDER, UPDATED, bridged, server_of
from tests.records.reading import data_of
from tests.support import (
    background_host,
    eventually,
    is_running,
    reaches,
    ready_host,
    run_narya,
    text_of,
    write_config,
)

LOCKING = """
import fcntl, os, sys
lock = os.open(sys.argv[1], os.O_CREAT | os.O_RDWR)
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
os.set_inheritable(lock, True)
os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
"""


@pytest.fixture
def folders(scratch):
    for name in ("one", "two"):
        (scratch / name).mkdir()
    return scratch / "one", scratch / "two"


def scoped(scope="directory", era=OLDER, **options):
    return server_of(era, **options) | {"scope": scope}


def after(script, entry):
    """The same server, started by a shell script."""
    return entry | {
        "command": "sh",
        "args": ["-c", f'{script}; exec "$@"', "sh", sys.executable, *entry["args"]],
    }


def in_shell(**variables):
    return {**os.environ, **variables}


def samples_running():
    return [child for child in psutil.Process().children() if "--transport=stdio" in child.cmdline()]


async def about(host, directory=None, **variables):
    result = await host.client.call(
        "s", "about", directory=directory and str(directory), environment=variables
    )
    return result["structuredContent"]


async def test_variables_come_from_the_env_file_then_the_caller_then_the_host(home, folders, monkeypatch):
    for name in ("AWS_PROFILE", "URL", "SAVED", "OF_THE_HOST", "APP_MODE"):
        monkeypatch.setenv(name, "prod")
    (home / ".env").write_text("SAVED=saved\n")
    env = {name: f"${{{name}}}" for name in ("URL", "SAVED", "OF_THE_HOST")}
    servers = {"s": scoped() | {"env": env, "inherit_env": ["APP_*"]}}
    dev = in_shell(AWS_PROFILE="dev", URL="dev", SAVED="dev", APP_MODE="dev", UNRELATED="dev")
    del dev["OF_THE_HOST"]
    dev["PATH"] = f"{folders[1]}:{dev['PATH']}"
    async with (
        ready_host(servers, home=home) as host,
        bridged(host, cwd=folders[0], env=dev) as agent,
        bridged(host, cwd=folders[0]) as other,
    ):
        seen = (await agent.about("s"))["env"]
        names = ("AWS_PROFILE", "URL", "APP_MODE", "SAVED", "OF_THE_HOST", "UNRELATED")
        assert [seen.get(name) for name in names] == ["dev", "dev", "dev", "saved", "prod", None]
        assert (seen["PATH"], seen["CLAUDE_PROJECT_DIR"]) == (dev["PATH"], str(folders[0]))
        assert (await other.about("s"))["env"]["URL"] == "prod"


async def test_a_variable_that_only_callers_have_is_no_mistake_and_lifts_no_rule(folders):
    async with ready_host({"s": scoped() | {"env": {"URL": "${ONLY_HERE}"}, "deny": ["echo"]}}) as host:
        assert (await host.client.config()).diagnostics == []
        assert (
            "${ONLY_HERE} is not set here. Each caller gives its own"
            in (await host.client.tool_server("s")).last_error
        )
        async with bridged(host, cwd=folders[0], env=in_shell(ONLY_HERE="yes")) as agent:
            assert (await agent.about("s"))["env"]["URL"] == "yes"
            assert "deny" in text_of(await agent.call("s__echo", {"text": "x"}))
        await reaches(host, "s", "connected")


async def test_a_terminals_passing_variables_do_not_split_an_instance(folders, scratch):
    (scratch / "bin").mkdir()
    terminals = []
    for number in "12":
        (scratch / f"link{number}").symlink_to(scratch / "bin")
        (helpers := scratch / f".codex/tmp/arg0/run{number}").mkdir(parents=True)
        passing = dict.fromkeys(("TMUX_PANE", "SHLVL", "TERM_SESSION_ID", "OPENCODE_PID", "OLDPWD"), number)
        terminals.append(in_shell(**passing, PATH=f"{helpers}:{scratch}/link{number}:{os.environ['PATH']}"))
    servers = {"all": scoped() | {"inherit_env": ["*"]}, "pane": scoped() | {"inherit_env": ["TMUX_PANE"]}}
    async with (
        ready_host(servers) as host,
        bridged(host, cwd=folders[0], env=terminals[0]) as one,
        bridged(host, cwd=folders[0], env=terminals[1]) as two,
    ):
        assert (await one.about("all"))["pid"] == (await two.about("all"))["pid"]
        assert [(await agent.about("pane"))["env"]["TMUX_PANE"] for agent in (one, two)] == ["1", "2"]


async def test_a_caller_with_a_bare_path_still_gets_a_program_that_the_host_can_find(folders, monkeypatch):
    (folders[1] / "rare-python").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", f"{folders[1]}:{os.environ['PATH']}")
    async with ready_host({"s": scoped() | {"command": "rare-python"}}) as host:
        assert (await about(host, folders[0], PATH="/usr/bin"))["env"]["PATH"].startswith("/usr/bin:")


@pytest.mark.parametrize("scope", ["directory", "client"])
async def test_a_caller_replaces_the_unused_instance_so_a_lock_is_free(folders, scratch, scope):
    entry = scoped(scope)
    entry["args"] = ["-c", LOCKING, str(scratch / "lock"), *entry["args"]]
    async with ready_host({"s": entry}) as host:
        # The instance that is kept for a script gives way too.
        assert (await about(host, folders[1]))["cwd"] == str(folders[1])
        for folder in folders:
            async with bridged(host, "s", cwd=folder) as agent:
                assert (await agent.call("about"))["structuredContent"]["cwd"] == str(folder)
                assert len(samples_running()) == 1


async def test_the_unused_instance_is_taken_over_and_stays_where_it_was_last_used(home, folders, monkeypatch):
    monkeypatch.setattr(pool, "FRESH_SECONDS", 600)
    servers = {"s": after("[ -e project ] || exit 1", scoped())}
    (folders[0] / "project").touch()
    async with ready_host(servers, home=home) as host:
        assert (await host.client.tool_server("s")).status == "down"
        async with bridged(host, cwd=folders[0]) as agent:
            used = (await agent.about("s"))["pid"]
        await eventually(lambda: not is_running(used))
        fresh = await reaches(host, "s", "connected")
        assert fresh.directory == str(folders[0])
        async with bridged(host, cwd=folders[0]) as agent:
            assert (await agent.about("s"))["pid"] == fresh.pid
        async with bridged(host, cwd=folders[1]):
            await reaches(host, "s", "down")
        assert (await reaches(host, "s", "connected")).directory == str(folders[0])
    async with ready_host(servers, home=home) as host:
        detail = await host.client.tool_server("s")
        assert (detail.status, detail.directory) == ("connected", str(folders[0]))


async def test_an_unused_instance_leaves_a_directory_that_was_deleted(home, folders):
    last_used.remember(Home(home), "s", folders[0])
    async with ready_host({"s": scoped()}, home=home) as host:
        shutil.rmtree(folders[0])
        await host.client.restart("s")
        assert (await reaches(host, "s", "connected")).directory is None


async def test_an_agents_exit_is_not_recorded_as_down(folders):
    async with ready_host({"s": scoped()}) as host, bridged(host, cwd=folders[0]) as stays:
        await stays.about("s")
        async with bridged(host, cwd=folders[1]) as leaves:
            pid = (await leaves.about("s"))["pid"]
        await eventually(lambda: not is_running(pid))
        assert {each["status"] for each in await data_of(host, "tool-server.status-changed")} == {"connected"}


@pytest.mark.parametrize("names", [(), ("s",)])
async def test_an_agent_is_listed_the_tools_of_its_own_directory(folders, scratch, names):
    for folder in (*folders, scratch / "user"):
        (folder / "tools.json").write_text(json.dumps([{"name": f"of_{folder.name}", "inputSchema": {}}]))
    entry = scoped(default_tools=False)
    entry["args"] += ["--tools", "tools.json"]
    async with ready_host({"s": entry}) as host:
        for folder in folders:
            async with bridged(host, *names, cwd=folder) as agent:
                await eventually(lambda folder=folder: is_listed(agent, f"of_{folder.name}"))
                assert not await is_listed(agent, "of_user")
            page = await host.client.tools(directory=str(folder))
            assert [tool.name for tool in page.items] == [f"of_{folder.name}"]


async def is_listed(agent, tool):
    return any(name.endswith(tool) for name in await agent.tools())


async def test_a_slow_instance_is_listed_as_it_last_was_and_its_first_call_waits(folders, monkeypatch):
    monkeypatch.setattr("narya.gateway.history.WAIT_FOR_FIRST_LIST", 0)
    monkeypatch.setattr("narya.toolservers.supervision.call_queue.WAIT_FOR_CONNECTION", 0)
    (folders[0] / "slow").touch()
    async with (
        ready_host({"s": after("while [ -e slow ]; do sleep 0.02; done", scoped())}) as host,
        bridged(host, cwd=folders[0]) as agent,
    ):
        assert "s__echo" in await agent.tools()
        call = await agent.begin("s__echo", {"text": "late"})
        await agent.result("ping")
        (folders[0] / "slow").unlink()
        assert text_of((await agent.reply_to(call))["result"]) == "late"


async def give_roots(agent, *folders):
    question = await agent.take(lambda message: message.get("method") == "roots/list")
    roots = [{"uri": folder.as_uri(), "name": folder.name} for folder in folders]
    await agent.post(id=question["id"], result={"roots": roots})
    return {"roots": roots}


@pytest.mark.parametrize("era", ERAS)
async def test_an_instance_has_all_of_its_agents_roots_and_follows_them(folders, era):
    async with (
        ready_host({"s": scoped(era=era)}) as host,
        bridged(host, "s", cwd=folders[0], can=["roots"]) as agent,
    ):
        pids = set()
        for named in (folders, folders[1:], ()):
            call = await agent.begin("roots")
            roots = await give_roots(agent, *named)
            assert (await agent.reply_to(call))["result"]["structuredContent"] == roots
            pids.add((await agent.call("about"))["structuredContent"]["pid"])
            await agent.post(method="notifications/roots/list_changed")
        assert len(pids) == 1


async def test_agents_share_an_instance_only_if_their_roots_agree(folders):
    async def pid_with_roots(agent, *named):
        call = await agent.begin("s__about")
        await give_roots(agent, *named)
        return (await agent.reply_to(call))["result"]["structuredContent"]["pid"]

    async with (
        ready_host({"s": scoped()}) as host,
        bridged(host, cwd=folders[0]) as plain,
        bridged(host, cwd=folders[0], can=["roots"]) as same,
        bridged(host, cwd=folders[0], can=["roots"]) as wider,
    ):
        pid = (await plain.about("s"))["pid"]
        assert await pid_with_roots(same, folders[0]) == pid
        assert await pid_with_roots(wider, *folders) != pid


async def test_a_modern_agent_is_asked_for_its_own_roots(folders):
    roots = {"roots": [{"uri": folder.as_uri()} for folder in folders]}
    async with (
        ready_host({"s": scoped(era=MODERN)}) as host,
        bridged(host, era=MODERN, cwd=folders[0], can=["roots"]) as agent,
    ):
        assert (await agent.call_and_answer("s__roots", {}, roots))[1]["structuredContent"] == roots


async def test_a_caller_with_no_roots_does_not_replace_the_folders_in_the_arguments(folders):
    (folders[0] / "docs").mkdir()
    for folder, has_root in (("docs", False), (".", True)):
        entry = scoped()
        entry["args"] += ["--instructions", folder]
        async with ready_host({"s": entry}) as host:
            assert ("roots" in (await about(host, folders[0]))["capabilities"]) == has_root


@pytest.mark.parametrize("scope", ["directory", "client"])
async def test_a_scripts_calls_share_an_instance_which_ends_when_it_has_been_idle(
    folders, monkeypatch, scope
):
    async with ready_host({"s": scoped(scope)}) as host:
        pid = (await about(host, folders[0]))["pid"]
        assert (await about(host, folders[1]))["pid"] != pid
        monkeypatch.setattr(pool, "KEEP_AFTER_CALL", 0.05)
        assert (await about(host, folders[0]))["pid"] == pid
        other = (await about(host, folders[1]))["pid"]
        await eventually(lambda: not is_running(pid) and not is_running(other))
        await reaches(host, "s", "connected")
        assert len(samples_running()) == 1


async def test_a_directory_must_exist(scratch):
    async with ready_host({"s": scoped()}) as host:
        for directory in ("relative", str(scratch / "none"), "/" + "x" * 1000):
            with pytest.raises(narya.NaryaError, match="directory"):
                await about(host, directory)


def test_commands_use_their_own_directory_and_variables(home, folders):
    entry = after('[ -e project ] || { echo "no project" >&2; exit 1; }', scoped()) | {
        "env": {"URL": "${URL}"}
    }
    (folders[0] / "project").touch()
    with background_host(home, {"s": entry}):
        here = {"cwd": folders[0], "env": in_shell(URL="dev")}
        assert "about" in run_narya(home, "tools", **here).stdout
        seen = json.loads(run_narya(home, "call", "s", "about", "--json", **here).stdout)["result"]
        assert (seen["structuredContent"]["cwd"], seen["structuredContent"]["env"]["URL"]) == (
            str(folders[0]),
            "dev",
        )
        assert "${URL} is not set" in run_narya(home, "call", "s", "about", cwd=folders[1]).stderr


async def test_a_check_fails_while_an_instance_in_use_is_down(folders):
    (folders[0] / "broken").touch()
    entry = after('if [ -e broken ]; then echo "not here" >&2; exit 1; fi', scoped())
    async with ready_host({"s": entry}) as host, bridged(host, cwd=folders[1]) as good:
        await good.about("s")

        async def check():
            return await trio.to_thread.run_sync(run_narya, host.home.path, "status", "--check")

        async with bridged(host, cwd=folders[0]) as agent:
            error = (await reaches(host, "s", "down")).last_error
            assert str(folders[0]) in error
            assert "not here" in error
            assert "not here" in text_of(await agent.call("find_tools", {"query": "echo"}))
            assert (await check()).returncode == 1
            await good.about("s")
        await reaches(host, "s", "connected")
        assert (await check()).returncode == 0


@pytest.mark.parametrize("era", ERAS)
async def test_a_subscription_outlives_a_switch_off_and_a_new_scope(home, folders, era):
    entry, uri = sample_server(), "sample://readme"
    write_config(home, {"s": entry})
    async with narya.open_host(home) as host, bridged(host, "s", era=era, cwd=folders[0]) as agent:
        await agent.listen(uri)

        async def is_told():
            await agent.call("about")
            await agent.result("tools/list")
            agent.inbox.clear()
            await agent.call("touch", {"uri": uri})
            return await agent.heard(UPDATED)

        for edits in ([{"enabled": False}, {}], [{"scope": "client"}], [{"scope": "host"}]):
            for edit in edits:
                write_config(home, {"s": entry | edit})
                await host.client.reload_config()
            await eventually(is_told)


async def test_a_first_listing_of_resources_announces_no_change(folders):
    async with ready_host({"s": scoped()}) as host, bridged(host, cwd=folders[0]) as agent:
        await agent.tools()
        await agent.about("s")
        assert (await agent.result("resources/list"))["resources"]
        await agent.call("s__add_tool", {"name": "marker"})
        await agent.notice("notifications/tools/list_changed")
        assert await agent.heard("notifications/resources/list_changed") == []


async def test_an_agent_does_not_get_an_instance_that_started_long_before_it(home, folders, monkeypatch):
    monkeypatch.setattr(pool, "FRESH_SECONDS", 0)
    last_used.remember(Home(home), "s", folders[0])
    async with ready_host({"s": scoped()}, home=home) as host:
        unused = (await host.client.tool_server("s")).pid
        async with bridged(host, cwd=folders[0]) as agent:
            assert (await agent.about("s"))["pid"] != unused
            assert not is_running(unused)


async def test_a_directory_that_is_made_again_gets_a_new_instance(folders):
    async with ready_host({"s": scoped()}) as host:
        pid = (await about(host, folders[0]))["pid"]
        folders[0].rmdir()
        folders[0].mkdir()
        again = await about(host, folders[0])
        assert (again["pid"] != pid, again["cwd"]) == (True, str(folders[0]))


async def test_a_scripts_failure_elsewhere_harms_neither_state_nor_health(folders):
    (folders[0] / "project").touch()
    async with ready_host({"s": after("[ -e project ] || exit 1", scoped())}) as host:
        pid = (await about(host, folders[0]))["pid"]
        assert (await host.client.tools(directory=str(folders[1]))).items == []
        assert (await host.client.tool_server("s")).status == "connected"
        assert (await about(host, folders[0]))["pid"] == pid


async def test_agents_whose_question_was_refused_for_being_ambiguous_each_get_an_instance(folders):
    async with (
        ready_host({"s": scoped()}) as host,
        bridged(host, cwd=folders[0]) as busy,
        bridged(host, cwd=folders[0], can=["elicitation"]) as asker,
    ):
        await busy.begin("s__sleep", {"seconds": 600})
        await asker.sees_running("s", 1)
        assert (await asker.call("s__ask", {"message": "?"}))["isError"]
        _, result = await asker.call_and_answer("s__ask", {"message": "?"}, {"action": "decline"})
        assert result["structuredContent"] == {"action": "decline"}
        await busy.sees_running("s", 1)


ASKS_FOR_ROOTS_AT_ITS_START = """
import json, sys
def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for message in map(json.loads, sys.stdin):
    method = message.get("method")
    if method == "initialize":
        write(id=message["id"], result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
    elif method == "notifications/initialized":
        write(id="roots", method="roots/list")
    elif message.get("id") == "roots":
        roots = message["result"]
    elif method == "tools/call":
        write(id=message["id"], result={"content": [], "structuredContent": roots})
    elif "id" in message:
        write(id=message["id"], result={"tools": [{"name": "served"}]})
"""


async def test_a_server_that_takes_its_folders_from_roots_gets_only_those_that_an_agent_names(folders):
    entry = {"command": sys.executable, "args": ["-c", ASKS_FOR_ROOTS_AT_ITS_START], "scope": "directory"}
    async with (
        ready_host({"s": entry}) as host,
        bridged(host, "s", cwd=folders[0]) as plain,
        bridged(host, "s", cwd=folders[0], can=["roots"]) as rooted,
    ):
        call = await rooted.begin("served")
        roots = await give_roots(rooted, folders[0])
        assert (await rooted.reply_to(call))["result"]["structuredContent"] == roots
        assert (await plain.call("served"))["structuredContent"] == {"roots": []}
