"""Entries, keys, lists of models, windows and prices."""

import subprocess
import sys

import pytest
import trio

from narya._util.masking import Secrets
from narya.config.providers import PRESET_NAMES, read_providers
from narya.errors import NaryaError
from narya.model.providers import ModelInfo
from narya.providers.presets import PRESETS
from narya.providers.registry import Providers
from tests.providers.support import KNOWN, chunk, filled, open_providers, response, sse, user

pytestmark = pytest.mark.usefixtures("network")
LOCAL = {"api": "openai-chat", "url": "http://127.0.0.1:1/v1"}


def place(name, key=True, url=True):
    variables = {"GROQ_API_KEY": key and f"key-of-{name}", "GROQ_BASE_URL": url and f"https://{name}.test/v1"}
    return {variable: value for variable, value in variables.items() if value}


def configured(entries=None, saved=None, host=None, secrets=None):
    providers = Providers(host or {}, secrets or Secrets())
    providers.configure(read_providers(entries or {})[0], saved or {})
    return providers


def described(providers, name, client=None):
    return next(each for each in providers.describe(client or {}) if each.name == name)


async def say_hello(model, heard):
    return await model.ask(filled(model.new_prompt("", [], "key"), user("Hi")), heard)


def test_the_config_knows_every_preset():
    assert sorted(PRESETS) == list(PRESET_NAMES)


@pytest.mark.parametrize(
    ("name", "entry", "words"),
    [
        ("p", 3, "expected a table"),
        ("a/b", LOCAL, "a name is"),
        ("antropic", {}, 'did you mean "anthropic"?), so it needs api and url'),
        ("p", LOCAL | {"api": "chat"}, "api: expected"),
        ("p", LOCAL | {"url": "localhost"}, "url: expected an http"),
        ("openai", {"apikey": "x"}, 'did you mean "api_key"'),
        ("p", LOCAL | {"headers": {"a b": "c"}}, "headers:"),
        ("p", LOCAL | {"models": {"m": {"input_price": float("nan")}}}, "m.input_price: expected a number"),
        ("p", LOCAL | {"models": {"gpt-4": {"1": {"max_output": 1}}}}, "put quotes"),
    ],
)
def test_an_entry_with_a_mistake_is_unusable_and_says_why(name, entry, words):
    (diagnostic,) = read_providers({name: entry})[1]
    provider = described(configured({name: entry}, {"OPENAI_API_KEY": "x"}), name)
    assert (words in diagnostic, words in provider.last_error, provider.auth) == (True, True, "missing")


@pytest.mark.parametrize(
    ("model_id", "words"),
    [
        ("sonnet", "is not provider/model"),
        ("openai/", "is not provider/model"),
        ("openai/a\nb", "is not provider/model"),
        ("antropic/x", 'did you mean "anthropic"'),
        ("anthropic/x", "Run `narya providers key anthropic`, or set ANTHROPIC_API_KEY"),
        ("named/x", "Run `narya providers key named`, or set MY_KEY"),
        ("nowhere/x", r"url: \$\{MY_URL\} is not set"),
        ("xai/x", "not one line of ASCII"),
    ],
)
def test_a_model_that_cannot_be_used_gives_the_next_step(model_id, words):
    entries = {"named": LOCAL | {"api_key": "${MY_KEY}"}, "nowhere": LOCAL | {"url": "${MY_URL}"}}
    with pytest.raises(NaryaError, match=words):
        configured(entries).model(model_id, {"XAI_API_KEY": "a\nb"})


@pytest.mark.parametrize(
    "entry", [{}, {"url": "${GROQ_BASE_URL:-https://api.groq.com}", "api_key": "${GROQ_API_KEY}"}]
)
@pytest.mark.parametrize(
    ("saved", "client", "source", "host", "key"),
    [
        (place("saved"), place("client"), ".env", "saved.test", "key-of-saved"),
        ({}, place("client"), "client", "client.test", "key-of-client"),
        ({}, {}, "host", "host.test", "key-of-host"),
        ({}, place("client", key=False), "host", "host.test", "key-of-host"),
        (place("saved", url=False), place("client"), ".env", "api.groq.com", "key-of-saved"),
    ],
)
async def test_a_key_and_its_address_come_from_one_place(
    network, heard, entry, saved, client, source, host, key
):
    secrets = Secrets()
    providers = configured({"groq": entry | {"models": {"m": KNOWN}}}, saved, place("host"), secrets)
    await say_hello(providers.model("groq/m", client), heard)
    (request,) = network.requests
    assert (request.url.host, request.headers["authorization"]) == (host, f"Bearer {key}")
    assert (described(providers, "groq", client).key_source, secrets.mask(f"{key} {host}")) == (
        source,
        f"*** {host}",
    )


def test_an_address_is_not_silently_passed_over_for_the_default():
    with pytest.raises(NaryaError, match=r"GROQ_BASE_URL is set in \.env, but GROQ_API_KEY in the client"):
        configured(saved=place("saved", key=False)).model("groq/m", place("client", url=False))


def test_no_client_can_redirect_a_key_that_is_written_in_the_config():
    provider = described(configured({"groq": {"api_key": "written-key"}}), "groq", place("client"))
    assert (provider.url, provider.key_source, provider.auth) == (PRESETS["groq"].url, "config", "ready")


def test_describing_contacts_nobody_and_shows_no_secret(network):
    saved = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "https://me:password1@gateway.test/"}
    providers = {each.name: each for each in configured(saved=saved).describe({"GOOGLE_API_KEY": "k"})}
    assert [name for name, each in providers.items() if each.auth == "ready"] == [
        "anthropic",
        "gemini",
        "ollama",
    ]
    assert (providers["anthropic"].url, network.requests) == ("https://me:***@gateway.test/v1", [])


async def test_an_entry_may_have_headers_and_a_query(network, heard):
    entry = LOCAL | {
        "url": "https://a.test/v1?v=2",
        "headers": {"Api-Key": "${K}", "X-Team": "${T}"},
        "models": {"m": KNOWN},
    }
    await say_hello(configured({"p": entry}, {"K": "secret"}).model("p/m", {"T": "blue"}), heard)
    (request,) = network.requests
    assert str(request.url) == "https://a.test/v1/chat/completions?v=2"
    assert [request.headers.get(name) for name in ("api-key", "x-team", "authorization")] == [
        "secret",
        "blue",
        None,
    ]


def test_models_are_equal_while_their_address_and_key_are():
    providers = configured()
    model = providers.model("groq/m", place("a"))
    providers.configure(read_providers({"groq": {"retries": 1}})[0], {})
    assert model == providers.model("groq/m", place("a") | {"OTHER": "1"})
    assert model != providers.model("groq/n", place("a"))
    assert model != providers.model("groq/m", place("a") | place("b", url=False))
    assert (model.is_local, providers.model("ollama/m", {}).is_local, "key-of" in repr(model)) == (
        False,
        True,
        False,
    )


def test_every_known_key_is_masked():
    entries = {"p": LOCAL | {"api_key": "${MINE}", "headers": {"Authorization": "Bearer written-key"}}}
    providers = configured(entries, {"MINE": "key-of-mine", "XAI_API_KEY": "none"}, place("host"))
    text = "key-of-mine key-of-host key-of-client written-key none"
    assert providers.mask_keys(text, place("client")) == "*** *** *** *** none"


async def test_lists_are_paged_and_a_failing_provider_is_passed_over(network):
    network.pages = {
        "/v1/models?limit=1000": {"data": [{"id": "a", "max_tokens": 5}], "has_more": True, "last_id": "a"},
        "/v1/models?limit=1000&after_id=a": {"data": [{"id": "b", "max_input_tokens": 9}, 3]},
        "/v1beta/models?pageSize=1000": {
            "models": [{"name": "models/e", "supportedGenerationMethods": []}],
            "nextPageToken": "t",
        },
        "/v1beta/models?pageSize=1000&pageToken=t": {"models": [{"name": "models/g", "outputTokenLimit": 7}]},
        "/api/v1/models": {"data": [{"id": "x/y", "pricing": {"prompt": "0.000002", "completion": "-1"}}]},
    }
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY", "GROQ_API_KEY"], "k")
    providers = configured({"anthropic": {"models": {"a": {"max_output": 4}}}}, keys)
    assert await providers.list_models(None, {}) == [
        ModelInfo(id="anthropic/a", max_output=4),
        ModelInfo(id="anthropic/b", context_window=9),
        ModelInfo(id="gemini/g", max_output=7),
        ModelInfo(id="openrouter/x/y", input_price=2),
    ]
    assert "127.0.0.1" not in {request.url.host for request in network.requests}
    with pytest.raises(NaryaError, match="groq: HTTP 404"):
        await providers.list_models("groq", {})
    assert described(providers, "groq").last_error == "groq: HTTP 404: Not found"


@pytest.mark.parametrize(
    ("pages", "window"),
    [
        ({"/props": {"default_generation_settings": {"n_ctx": 2048}}}, 2048),
        ({"/api/ps": {"models": [{"name": "m:latest", "context_length": 16384}]}}, 16384),
        ({"/api/ps": {"models": []}, "/api/show": {"parameters": "top_k 1\nnum_ctx   8192"}}, 8192),
        ({"/api/ps": {"models": []}}, 4096),
        ({"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 3000}]}}, 3000),
        ({"/props": b"<html>"}, 99_000),
    ],
)
async def test_a_local_servers_loaded_window_beats_its_list(network, pages, window):
    network.pages = pages | {"/v1/models": {"data": [{"id": "m", "max_model_len": 99_000}]}}
    model = configured({"p": LOCAL}).model("p/m", {})
    assert (await model.describe(), model.worst_prices(1)) == (
        ModelInfo(id="p/m", context_window=window),
        None,
    )


async def test_a_local_window_is_asked_for_again_and_a_hang_is_bounded(network, autojump_clock):
    model, windows = configured({"p": LOCAL}).model("p/m", {}), []
    for page, pause in [
        ({"n_ctx": 1000}, 0),
        ({"n_ctx": 2000}, 1),
        ({"n_ctx": 2000}, 60),
        (trio.sleep_forever, 60),
    ]:
        network.pages["/props"] = page
        await trio.sleep(pause)
        windows.append((await model.describe()).context_window)
    assert (windows, trio.current_time()) == ([1000, 1000, 2000, 2000], 123)


async def test_a_hosted_model_has_its_listed_limits_and_catalogued_prices(network, monkeypatch):
    monkeypatch.setattr("narya.providers.account._LOOK_UP_SECONDS", 60)
    network.pages["/v1/models?limit=1000"] = {
        "data": [{"id": "claude-haiku-4-5-20251001", "max_tokens": 64000}]
    }
    model = configured().model("anthropic/claude-haiku-4-5", {"ANTHROPIC_API_KEY": "k"})
    prices = {"input_price": 1, "output_price": 5, "cache_read_price": 0.1, "cache_write_price": 1.25}
    assert await model.describe() == ModelInfo(
        id=model.id, context_window=200_000, max_output=64000, **prices
    )
    assert model.worst_prices(1000) == pytest.approx((1.25e-6, 5e-6))


async def test_long_input_costs_more_unless_the_config_gives_the_price(monkeypatch):
    monkeypatch.setattr("narya.providers.account._LOOK_UP_SECONDS", 60)
    own = {"gemini": {"models": {"gemini-1.5-pro": {"input_price": 1, "output_price": 2}}}}
    for entries, short, long in [({}, (1.25e-6, 5e-6), (2.5e-6, 10e-6)), (own, (1e-6, 2e-6), (1e-6, 2e-6))]:
        model = configured(entries).model("gemini/gemini-1.5-pro", {"GEMINI_API_KEY": "k"})
        await model.describe()
        assert (*model.worst_prices(128_000), *model.worst_prices(128_001)) == pytest.approx((*short, *long))


async def test_an_unknown_price_is_absent_and_a_reported_cost_is_taken(network, heard):
    network.replies += [response(), response(sse(chunk("stop"), {"usage": {"cost": 0.25}}))]
    async with open_providers({}, {"OPENROUTER_API_KEY": "k"}) as providers:
        model = providers.model("openrouter/no/such-thing", {})
        assert [(await say_hello(model, heard)).usage.cost for _ in range(2)] == [None, 0.25]
    assert "max_tokens" not in network.bodies[0]


def test_the_price_catalogue_and_the_sdks_are_not_imported_with_the_providers():
    code = (
        "import sys, narya.providers.registry; print({'genai_prices', 'openai', 'pydantic'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
