import json
import subprocess
import tomllib

from narya.testing import sample_server
from tests.packages.test_install import building, commit, listing, write
from tests.support import NARYA, background_host, is_running, run_narya, wait_until

HOOKS = {"hooks": {"Stop": [{"hooks": [{"command": "sh ${CLAUDE_PLUGIN_ROOT}/stop.sh"}]}], "Odd": [{}]}}


def packages(home, *args):
    return run_narya(home, "packages", *args, stdin=subprocess.DEVNULL)


def test_the_code_is_shown_inert_and_nothing_runs_without_consent(home, scratch):
    contents = {"hooks/hooks.json": HOOKS, "stop.sh": "echo \x1b[8mhidden", "workflows/w.py": "flow()"}
    source = write(scratch / "kit", contents | building(f"touch {scratch}/ran"))
    result = packages(home, "install", source)
    assert result.returncode == 1
    for part in (f"touch {scratch}/ran", "hook Stop: sh", r"echo \x1b[8mhidden", "flow()", "event Odd"):
        assert part in result.stdout
    assert not (scratch / "ran").exists()
    assert [each.name for each in (home / "packages").rglob("*")] == [".versions"]


def test_a_package_is_installed_updated_and_removed_and_its_data_is_kept(home, scratch):
    source = write(scratch / "kit", {"hooks/hooks.json": HOOKS, "stop.sh": "one\n", "lib.sh": "old\n"})
    first = commit(source)
    assert "Installed kit." in packages(home, "install", f"file://{source}", "--yes").stdout
    assert first[:12] in packages(home).stdout
    assert "up to date" in packages(home, "update").stdout

    second = commit(write(source, {"lib.sh": "new\n"}))
    assert "  | -old\n  | +new\n" in packages(home, "update", "kit").stdout
    assert (home / "packages/kit/lib.sh").read_text() == "old\n"
    packages(home, "update", "--yes")
    assert second in packages(home, "show", "kit").stdout

    data = write(home / "package-data/kit", {"notes": ""})
    assert "Its data stays" in packages(home, "remove", "kit").stdout
    assert "No package is named" in packages(home, "remove", "..", "--data").stderr
    assert (data / "notes").exists()
    packages(home, "remove", "kit", "--data")
    assert not data.exists()


def test_a_marketplace_lists_its_plugins(home, scratch):
    result = packages(home, "install", write(scratch / "market", listing("./kit")), "--yes")
    assert "kit" in result.stdout
    assert "--name" in result.stderr


def test_a_kill_during_the_build_leaves_the_old_version_and_the_next_run_tidies(home, scratch):
    source, pid = write(scratch / "kit", {"a": "old"}), scratch / "pid"
    packages(home, "install", source, "--yes")
    write(source, {"a": "new", **building(f"echo $$ > {pid}; exec sleep 60")})
    with subprocess.Popen([*NARYA, "--home", home, "packages", "update", "--yes"]) as update:
        build = int(wait_until(lambda: pid.exists() and pid.read_text()))
        update.kill()
    assert (home / "packages/kit/a").read_text() == "old"
    wait_until(lambda: not is_running(build))
    write(source, building("echo built"))
    assert "built\n" in packages(home, "update", "--yes").stderr
    assert len(list((home / "packages/.versions").iterdir())) == 1


def test_a_running_host_gets_each_change_at_once(home, scratch):
    def skills():
        return run_narya(home, "ladder", cwd=scratch).stdout

    skill = "---\ndescription: Greets.\n---\nHello."
    with background_host(home, {}):
        packages(home, "install", write(scratch / "kit", {"skills/first/SKILL.md": skill}), "--yes")
        assert "kit:first" in skills()
        write(scratch / "kit", {"skills/second/SKILL.md": skill})
        packages(home, "update", "--yes")
        assert "kit:second" in skills()
        packages(home, "remove", "kit")
        assert "kit:" not in skills()


def test_the_first_package_keeps_a_servers_name_and_it_can_be_switched(home, scratch):
    def servers():
        return {each["name"]: each["servers"] for each in json.loads(packages(home, "--json").stdout)}

    for name in "ba":
        packages(home, "install", write(scratch / name, {".mcp.json": {"jot": sample_server()}}), "--yes")
    with background_host(home, {}):
        assert servers() == {"a": ["a-jot"], "b": ["jot"]}
        assert run_narya(home, "disable", "jot").returncode == 0
        assert "comes with the package b" in run_narya(home, "remove", "jot").stderr
        assert "Choose another name" in run_narya(home, "add", "a-jot", "--", "true").stderr
        assert json.loads(packages(home, "show", "b", "--json").stdout)["servers"] == []
        assert run_narya(home, "enable", "jot").returncode == 0
        assert servers()["b"] == ["jot"]
    assert not tomllib.loads((home / "config.toml").read_text()).get("servers")
