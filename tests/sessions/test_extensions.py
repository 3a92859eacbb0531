"""The slots for summaries and titles."""

import json
import os

import pytest
import trio

from tests.sessions.support import config_for, host_with
from tests.support import eventually
from tests.workspace.support import write


def claim(home, slot, script):
    manifest = f'name = "helper"\n[extensions]\n{slot} = {json.dumps(["sh", "-c", script])}\n'
    write(home / "packages/helper/narya-package.toml", manifest)


@pytest.mark.parametrize(
    ("script", "outcome", "summary"),
    [
        ("echo By the package.", "used", "By the package."),
        ("echo Half; exit 1", "failed", "By the model."),
        ("true", "unusable", "By the model."),
        ("seq 5000", "unusable", "By the model."),
    ],
)
async def test_the_model_summarises_only_if_the_package_cannot(
    model, project, home, scratch, script, outcome, summary
):
    claim(home, "compaction", f"cat > {scratch}/given; {script}")
    async with host_with(model, project, config_for(model), home) as chat:
        await chat.say("Mend the fence. " * 200, "Mended.")
        assert (await chat.compact("By the model.")).status == "completed"
        assert (await chat.texts())[-1] == summary
        assert (await chat.recorded("package.extension-finished")).data["outcome"] == outcome
    assert len(model.requests) == (1 if outcome == "used" else 2)
    assert "Mend the fence." in json.loads((scratch / "given").read_text())["messages"][0]["parts"][0]["text"]


@pytest.mark.parametrize("own_title", [None, "Mine"])
async def test_a_title_comes_in_the_background_and_never_replaces_a_persons(
    model, project, home, scratch, own_title
):
    os.mkfifo(scratch / "title")
    claim(home, "title", f"cat {scratch}/title")
    async with host_with(model, project, config_for(model), home) as chat:
        titled = await chat.new(title="Given")
        await titled.goes_on()
        await chat.say("Mend the fence.", "Mended.")
        await chat.goes_on()
        if own_title:
            await chat.client.update_session(chat.id, title=own_title)
        await trio.Path(scratch / "title").write_text("Fences\nand more")
        await chat.recorded("package.extension-finished")
        await eventually(lambda: chat.records("session.updated"))
        assert (await chat.session()).title == (own_title or "Fences")
        assert (await titled.session()).title == "Given"
        assert await titled.records("package.extension-finished") == []
