"""Skills, commands, packages and their hooks."""

import json

import pytest

from tests.bad_input.capped import refusal_by, run_capped
from tests.sessions.support import calling, refused

MIB = 1 << 20


def write(path, text, size=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.write(text)
        file.truncate(size)


async def test_a_ladder_file_has_1_mib(chat):
    root, directory = chat.directory / ".narya", str(chat.directory)
    write(root / "commands/largest.md", "x" * MIB)
    write(root / "commands/larger.md", "x" * (MIB + 1))
    for name in ("skills/huge/SKILL.md", "agents/huge.md", "workflows/huge.py"):
        write(root / name, "", 4 << 30)
    assert (await chat.client.expand(directory, "largest")).text == "x" * MIB
    for use in (
        lambda: chat.submit("/larger"),
        lambda: chat.submit("/huge"),
        lambda: chat.new(agent="huge"),
        lambda: chat.client.start_workflow(directory, "huge"),
    ):
        with refused("NRY-1038", "1 MiB"):
            await use()


async def test_an_entry_past_any_other_limit_is_broken_and_leaves_the_rest(chat):
    root = chat.directory / ".narya/commands"
    laughs = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(30))
    write(root / "fine.md", "$ARGUMENTS " * 50_000)
    write(root / "long.md", f"---\na: {'x' * 900_000}\n---\nText.")
    write(root / "nested.md", f"---\na: {'[' * 300}{']' * 300}\n---\nText.")
    write(root / "values.md", f"---\na: [{'1,' * 30_000}]\n---\nText.")
    write(root / "aliases.md", f"---\nk0: &k0 x\n{laughs}---\nText.")
    write(root / ("deep/" * 50) / "a.md", "Text.")
    for number in range(10_001):
        write(root / f"wide/{number}.md", "")
    entries = [each async for each in chat.client.all_ladder_entries(directory=str(chat.directory))]
    problems = {each.name.split(":")[0]: each.problem for each in entries}
    assert problems.pop("fine") is None
    named = {"long": "64 KiB", "nested": "20 deep", "deep": "8 folders", "wide": "10,000 files"}
    for name, words in (named | dict.fromkeys(("values", "aliases"), "2,000 values")).items():
        assert words in problems[name]
    with refused("NRY-1004", "2,097,152 characters"):
        await chat.client.expand(str(chat.directory), "fine", "x" * MIB)


def hooks(*commands):
    entries = [{"type": "command", "command": command} for command in commands]
    return json.dumps({"hooks": {"PreToolUse": [{"matcher": "Read", "hooks": entries}]}})


@pytest.mark.parametrize(
    ("name", "text", "size", "words"),
    [
        ("data", "", 1 << 40, "512 MiB"),
        ("narya-package.toml", "", 100 * MIB, "1 MiB"),
        ("hooks/hooks.json", hooks(*["true"] * 257), None, "limit of 256"),
        ("deep/" * 100 + "file", "", None, "64 deep"),
    ],
    ids=["size", "manifest", "hooks", "depth"],
)
async def test_a_package_past_a_limit_is_not_installed(chat, scratch, name, text, size, words):
    write(scratch / "package/commands/a.md", "Text.")
    write(scratch / "package" / name, text, size)
    assert words in refusal_by(chat.client.home.path, "packages", "install", scratch / "package", "--yes")
    assert (await chat.client.packages()).items == []


async def test_a_hook_that_prints_without_end_makes_its_call_ask(chat, scratch):
    write(scratch / "package/hooks/hooks.json", hooks("yes"))
    home = chat.client.home.path
    assert run_capped(home, "packages", "install", scratch / "package", "--yes").returncode == 0
    try:
        ask, result = await chat.decided(calling("read", path="notes.txt"), "allow")
    finally:
        run_capped(home, "packages", "remove", "package")
    assert "4 MiB" in ask.because
    assert "Buy milk." in result.text
