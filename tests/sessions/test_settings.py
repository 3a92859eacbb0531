"""The config of sessions, and providers' keys."""

import pytest

from narya.testing import Reply, sample_model
from tests.sessions.support import calling, config_for, host_with, refused
from tests.support import write_config

KEY = "made-up-key-5f1c9a7e"


def write_settings(home, model, **sections):
    sessions = {"model": "sample/sample", **sections.pop("sessions", {})}
    write_config(home, {}, sessions=sessions, **{"providers.sample": model.provider()}, **sections)


async def test_a_mistake_stops_turns_until_it_is_mended(project, model, home):
    write_settings(home, model)
    async with host_with(model, project, None, home) as chat:
        for sections, words in [
            ({"sessions": {"policy": "readonly"}}, "sessions.policy"),
            ({"sessions": {"limits": {"costs": 1}}}, "costs"),
            ({"sessions": {"limits": {"cost": 0}}}, "cost"),
            ({"permissions": {"deny": "read"}}, "permissions.deny"),
            ({"permissions": {"deny": ["read(*.pem"]}}, "no rule"),
            ({"permission": {"deny": ["read"]}}, "permission"),
        ]:
            write_settings(home, model, **sections)
            await chat.client.reload_config()
            with refused("NRY-1035", words):
                await chat.submit("One.")
            with refused("NRY-1035", words):
                await chat.new()
            assert await chat.messages() == []
        write_settings(home, model)
        await chat.client.reload_config()
        await chat.goes_on()


async def test_a_reload_brings_rules_and_providers_to_every_session_and_defaults_to_new(project, model, home):
    write_settings(home, model)
    with sample_model() as moved:
        async with host_with(model, project, None, home) as chat:
            await chat.goes_on()
            sessions = {"model": "sample/other", "policy": "read-only"}
            write_settings(home, moved, sessions=sessions, permissions={"deny": ["read(*.txt)"]})
            await chat.client.reload_config()
            chat.model = moved
            assert "denies it" in (await chat.result_of(calling("read", path="notes.txt"))).text
            old, new = await chat.session(), await (await chat.new()).session()
    assert (old.model, old.policy) == ("sample/sample", "workspace")
    assert (new.model, new.policy) == ("sample/other", "read-only")


@pytest.mark.parametrize("source", ["config", "client"])
async def test_a_key_goes_to_its_provider_and_is_in_no_request_body_store_or_log(project, home, source):
    (project / "AGENTS.md").write_text(f"Use {KEY}.")
    (project / "keys.txt").write_text(f"KEY={KEY}\n")
    environment = {"SAMPLE_KEY": KEY} if source == "client" else {}
    with sample_model(api_key=KEY) as model:
        config = config_for(model, provider={"api_key": "${SAMPLE_KEY}"} if environment else {})
        async with host_with(model, project, config, home) as chat:
            chat = await chat.new(title=f"About {KEY}", environment=environment)
            await chat.say(f"My key is {KEY}.", calling("read", path="keys.txt"), "Read.")
            assert "KEY=" in chat.sent[-1].text
            await chat.client.update_session(chat.id, title=f"Still {KEY}")
            turn = await chat.run("Two.", Reply(fault=401, message=f"Bad key {KEY}"))
            assert "Bad key" in turn.error.message
            providers = (await chat.client.query_providers(environment=environment)).items
            assert [each.auth for each in providers if each.name == "sample"] == ["rejected"]
            assert KEY not in repr([turn, providers])
    assert not any(KEY.encode() in request.raw for request in model.requests)
    assert [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []


async def test_no_provider_is_contacted_until_a_turn_or_a_person_asks(chat):
    assert "sample" in [each.name for each in (await chat.client.providers()).items]
    assert chat.model.connections == 0
    assert [each.id for each in (await chat.client.models(provider="sample")).items] == ["sample/sample"]


async def test_an_edit_binds_the_very_next_message_or_stops_it(project, model, home):
    write_settings(home, model)
    async with host_with(model, project, None, home) as chat:
        write_settings(home, model, permissions={"deny": ["read(*.txt)"]})
        assert "denies it" in (await chat.result_of(calling("read", path="notes.txt"))).text
        with (home / "config.toml").open("a") as config:
            config.write("ask = [read(*.md)]\n")
        with refused("NRY-1035", "config.toml"):
            await chat.submit("More.")


@pytest.mark.parametrize(
    ("entry", "text", "sent"),
    [
        ({"url": f"?key={KEY}"}, f"Is it {KEY}?", "Is it ***?"),
        ({"api_key": "not-needed"}, *["It is not-needed."] * 2),
    ],
)
async def test_a_key_in_an_address_is_masked_and_a_placeholder_is_not(project, model, entry, text, sent):
    entry = entry | {"url": model.provider()["url"] + entry.get("url", "")}
    async with host_with(model, project, config_for(model, provider=entry)) as chat:
        await chat.say(text, "Yes.")
        assert chat.sent_text.endswith(sent)
