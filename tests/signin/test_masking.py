import json
import sys

import pytest
from flask import request

from narya._util.masking import Secrets
from narya.errors import NaryaError
from narya.testing import sample_server
from tests.api.raw import ask
from tests.gateway.agents import ERAS, bridged
from tests.signin.loopback import consent, query_of
from tests.signin.person import asked, browse, echo, free_redirect_uri, signed_in_host
from tests.support import eventually, reaches, ready_host

LEAKY = "import os, sys; sys.exit('bad key ' + os.environ['API_KEY'] + ' for ' + os.environ['ACCOUNT'])"


async def all_that_it_wrote(host):
    names = [server.name for server in await host.client.tool_servers()]
    paths = ["/v1/host", "/v1/tool-servers"]
    paths += [f"/v1/tool-servers/{name}{more}" for name in names for more in ("", "/sign-in")]
    answers = [json.dumps((await ask(host, f"GET {path}")).json) for path in paths]
    logs = [file.read_text() for file in (host.home.path / "logs").rglob("*") if file.is_file()]
    return "\n".join(answers + logs)


async def test_tokens_and_client_secrets_are_masked_but_never_in_a_result(provider, tracker):
    oauth = {"client_id": "mine", "client_secret": "client-secret-1", "redirect_uri": free_redirect_uri()}
    provider.add_client("mine", "client-secret-1", [oauth["redirect_uri"]])
    entry = tracker.entry | {"oauth": oauth, "headers": {"X-Api-Key": "header-secret-1"}}
    async with signed_in_host(entry) as host:
        provider.access_tokens.clear()
        await echo(host)
        secrets = [*provider.secrets, "client-secret-1", "header-secret-1"]
        spilt, masked = " ".join(secrets), " ".join(["***"] * len(secrets))
        assert await echo(host, spilt) == spilt

        tracker.interfere = lambda _: (f"saw {spilt}", 500, {"Content-Type": "text/plain"})
        with pytest.raises(NaryaError) as failure:
            await echo(host)
        assert f"saw {masked}" in failure.value.message
        assert f"saw {masked}" in (await reaches(host, "tracker", "down")).last_error

        await host.client.start_sign_in("tracker")
        refusal = f"state={query_of((await asked(host)).url)['state']}&error=no"
        page = await browse(f"{oauth['redirect_uri']}?{refusal}&error_description={secrets[0]}")
        assert "(no: ***)" in page.text
        assert "(no: ***)" in (await host.client.sign_in("tracker")).reason
        written = await all_that_it_wrote(host)
        assert not [secret for secret in secrets if secret in written]


async def test_secret_environment_values_are_masked_in_quoted_stderr_and_logs(home):
    (home / ".env").write_text("ACCOUNT=saved-in-dotenv\n")
    env = {"API_KEY": "env-secret-1", "ACCOUNT": "${ACCOUNT}"}
    servers = {
        "dies": {"command": sys.executable, "args": ["-c", LEAKY], "env": env},
        "talks": sample_server(),
    }
    async with ready_host(servers, home=home) as host:
        assert (await reaches(host, "dies", "down")).last_error.endswith("bad key *** for ***")
        await host.client.call("talks", "stderr", {"text": "using env-secret-1"})
        await eventually(lambda: "using ***" in (host.home.server_logs / "talks.log").read_text())
        assert await echo(host, "env-secret-1", "talks") == "env-secret-1"
        written = await all_that_it_wrote(host)
        assert "env-secret-1" not in written
        assert "saved-in-dotenv" not in written


async def test_a_long_token_is_masked_in_an_error_that_was_cut_short(tracker):
    token = "".join(map(str, range(1000)))
    tracker.interfere = lambda sent: (f"no such token: {sent}", 401, {"Content-Type": "text/plain"})
    async with ready_host(
        {"tracker": tracker.entry | {"headers": {"Authorization": f"Bearer {token}"}}}
    ) as host:
        assert "no such token: ***" in (await reaches(host, "tracker", "down")).last_error
        assert token[:20] not in await all_that_it_wrote(host)


async def test_a_malformed_url_is_not_quoted_with_its_password():
    async with ready_host({"tracker": {"url": "http://ada:hunter2-pw/x@127.0.0.1/mcp"}}) as host:
        assert "expected an http://" in (await reaches(host, "tracker", "down")).last_error
        assert "hunter2" not in await all_that_it_wrote(host)


@pytest.mark.parametrize(
    "spelling", ['p"ä/s word', r"p\"ä/s word", r"p\"\u00e4/s word", "p%22%C3%A4%2Fs+word"]
)
def test_a_secret_is_masked_as_json_and_forms_spell_it(spelling):
    secrets = Secrets()
    secrets.add('p"ä/s word')
    assert secrets.mask(f"<{spelling}>") == "<***>"


def test_months_of_rotating_tokens_do_not_push_out_a_configured_secret():
    secrets = Secrets()
    secrets.add("configured-secret")
    for number in range(10_000):
        secrets.add_token(f"token-{number}-end")
    assert secrets.mask("configured-secret token-9999-end token-0-end") == "*** *** token-0-end"


@pytest.mark.parametrize("era", ERAS)
async def test_a_token_in_a_servers_error_is_masked_for_an_agent(tracker, era):
    def quote_the_token(sent):
        message = request.get_json(silent=True) or {}
        error = {"code": -32000, "message": f"refused {sent}", "data": {"saw": [sent, 7], sent: None}}
        if message.get("method") == "tools/call":
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        return None

    async with signed_in_host(tracker.entry) as host, bridged(host, era=era) as agent:
        tracker.interfere = quote_the_token
        reply = await agent.ask("tools/call", {"name": "tracker__echo", "arguments": {"text": "hi"}})
        assert reply["error"] == {
            "code": -32000,
            "message": "refused Bearer ***",
            "data": {"saw": ["Bearer ***", 7], "Bearer ***": None},
        }


async def test_basic_credentials_and_single_cookies_are_masked(tracker):
    tracker.interfere = lambda sent: (
        f"saw {sent or request.cookies['sid']}",
        401,
        {"Content-Type": "text/plain"},
    )
    servers = {
        "basic": {"url": tracker.url.replace("://", "://ada:hunter%402@"), "headers": {"X-Key": "k"}},
        "cookie": tracker.entry | {"headers": {"Cookie": "theme=dark; sid=abcdef123456"}},
    }
    async with ready_host(servers) as host:
        assert (await reaches(host, "basic", "down")).last_error.endswith("saw Basic ***")
        assert (await reaches(host, "cookie", "down")).last_error.endswith("saw ***")


@pytest.mark.parametrize("is_configured", [True, False])
async def test_the_basic_credentials_of_an_oauth_client_are_masked(provider, tracker, is_configured):
    provider.metadata["token_endpoint_auth_methods_supported"] = ["client_secret_basic"]
    oauth = {"client_id": "mine", "client_secret": "se/cret+1", "redirect_uri": free_redirect_uri()}
    provider.add_client("mine", "se/cret+1", [oauth["redirect_uri"]])
    provider.app.view_functions["_token"] = lambda: (
        {"error": "invalid_grant", "error_description": request.headers["Authorization"]},
        400,
    )
    async with ready_host({"tracker": tracker.entry | ({"oauth": oauth} if is_configured else {})}) as host:
        await browse(consent((await asked(host)).url))
        assert "(invalid_grant: Basic ***)" in (await reaches(host, "tracker", "down")).last_error


async def test_a_refusal_leaves_out_a_page_whose_address_holds_a_secret(tracker):
    tracker.url += "?api_key=query-secret-1"
    async with ready_host({"tracker": tracker.entry}) as host:
        assert "query-secret-1" in (await asked(host)).url
        with pytest.raises(NaryaError) as refusal:
            await echo(host)
        assert refusal.value.message.endswith("to run `narya login tracker`.")


X = "s3cr3t-Value"


@pytest.mark.parametrize(
    "arguments",
    [
        [f"--url=http://h/mcp?api_key={X}"],
        [f"http://h/mcp?a=1&accessKey={X}#top"],
        [f"http://h/mcp?config=%7B%22apiKey%22%3A%22{X}%22%7D"],
        [f"--env=API_KEY={X}"],
        ["-e", f"MYSQL_PWD={X}"],
        ["--set", f"a=b,db.password={X},c=d"],
        [f"-Dspring.datasource.password={X}"],
        ["--header", f"Authorization:Bearer {X}"],
        [f"--header=X-Api-Key: {X}"],
        ["--header", f"Cookie: theme=dark; sid={X}"],
        ["--headers", "X-Api-Key", X],
        ["--token", X],
        ["-p", X],
        ["--user", f"bob:{X}"],
        [f"--user=bob:{X}"],
        [f"http://h/run?code={X}&a=1"],
        ["-c", f"exec server --token {X} --verbose"],
        ["-c", f"API_KEY='{X}' server"],
        ["-c", f"API_KEY={X} server"],
        ["-c", f"curl -H 'Authorization: token {X}' http://h"],
        [f"Server=db;User Id=sa;Password={X}"],
        [f"Server=db;Password = {X};User Id=sa;"],
        [f"Driver={{SQL}};UID=sa;PWD={{{X}}};"],
        [f"AccountName=a;AccountKey={X};EndpointSuffix=core"],
        [f"host=db password={X} dbname=app"],
        [f"jdbc:sqlserver://db;user=sa;password={X}"],
        [f"jdbc:oracle:thin:scott/{X}@db"],
        [f"root:{X}@tcp(db:3306)/app"],
        [f"redis://:{X}@db"],
        ["--config", json.dumps({"apiKey": X})],
        ["--config=" + json.dumps({"a": [{"credentials": {"more": {"id": X}}}]}, indent=2)],
        [json.dumps({"inner": json.dumps({"password": X})})],
        [json.dumps({"args": ["--token", X]})],
        [json.dumps({"env": [{"name": "API_KEY", "value": X}]})],
        [str({"api_keys": ["first-key-1", X]})],
        [f"{{apiKey: '{X}', port: 1}}"],
    ],
    ids=" ".join,
)
def test_a_secret_is_found_wherever_an_argument_holds_it(arguments):
    secrets = Secrets()
    secrets.add_arguments(arguments, {})
    assert secrets.mask(f"<{X}>") == "<***>"


@pytest.mark.parametrize("secret", ["a;b&c d,e=f", 'it\'s "a\\b" `é`', "/9xK/2+abc=="])
def test_a_secret_with_punctuation_is_masked_whole_however_it_is_printed(secret):
    for arguments in ([f"--password={secret}"], ["--password", secret], [json.dumps({"password": secret})]):
        secrets = Secrets()
        secrets.add_arguments(arguments, {})
        for printed in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
            assert secrets.mask(f"<{printed}>") == "<***>"


@pytest.mark.parametrize(
    "token", ["sk_live_" + "aB" * 12, "ghp_" + "aB" * 18, "Zx81kQ0pLm3Vt7Rw", "a-1" + "b" * 20]
)
@pytest.mark.parametrize("text", ["{}", "--with={}", "http://h:80/s/{}/mcp", "/srv/app {}"])
def test_a_token_with_no_name_is_known_by_its_look(text, token):
    secrets = Secrets()
    secrets.add_embedded(text.format(token))
    assert secrets.mask(text.format(token)) == text.format("***")


def test_ordinary_words_and_paths_are_left_alone():
    environment = {
        "PWD": "/project",
        "OLDPWD": "/earlier",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/ada/account.json",
        "TOKEN_FILE": "token.txt",
        "MAX_TOKENS": "100000",
        "AUTH": "disabled",
        "API_KEY": X,
        "PASSPHRASE": "correct horse battery staple",
    }
    arguments = ["mcp-secrets", "production", "--use-token", "--verbose", "-e", "API_KEY", "example/image:1"]
    arguments += ["PWD=/project", "http://h:8080/@scope/package", f"Password={X};Database=orders"]
    arguments += [json.dumps({"auth": {"scheme": "password", "token": X}, "folder": "reports-2"})]
    for value in ("8080", "127.0.0.1:8080:80/tcp", "python3.12", "@scope/package@1.2", "/srv/app"):
        arguments += ["-p", value]
    arguments += ["--user", "100000:100000", "-u", "postgres:postgres", "-u", "http://example/mcp"]
    arguments += [f"{start}/0a1b2c3d4e5f6a7b8c/bin" for start in ("/nix", "--in=~", "/bin:/x", "file:///x")]
    arguments += ["@modelcontextprotocol/server-everything"]
    secrets = Secrets()
    secrets.add_named(environment)
    secrets.add_arguments(arguments, environment)
    text = " ".join([*arguments, *list(environment.values())[:-1], "a staple"])
    assert secrets.mask(text) == text.replace(X, "***")


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        "a=",
        "token=",
        "token='",
        "token={",
        "token=[",
        "--token ",
        "://a:",
        ":",
        '["',
        "%25",
        " ",
        ".",
        "1",
    ],
)
def test_a_megabyte_of_half_settings_is_searched_to_its_end(piece):
    secrets = Secrets()
    secrets.add_embedded(piece * (1_000_000 // len(piece)) + f"\npassword={X}")
    assert secrets.mask(f"<{X}>") == "<***>"


@pytest.mark.parametrize("number", [1, 50_000])
def test_any_number_of_secrets_are_masked_even_where_they_overlap(number):
    secrets = Secrets()
    query = "&".join(f"token=value-{index}-end" for index in range(number))
    secrets.add_embedded(query + "&key=end-of-another")
    assert secrets.mask(query + "-of-another") == "&".join(["token=***"] * number)


async def test_settings_that_a_server_prints_as_it_dies_reach_nobody(home):
    (home / ".env").write_text("""SETTINGS='{"region": "europe", "code": "leak\\u002dparsed"}'\n""")
    script = "import json, os, sys; e = os.environ; "
    script += "sys.exit(f\"{json.loads(e['SETTINGS'])} {e['MYSQL_PWD']} {sys.argv[1:]}\")"
    arguments = ["--env=API_KEY=leak-nested", "Id=sa;Password=leak-dsn", '{"apiKey":"leak-json"}']
    env = {"SETTINGS": "${SETTINGS}", "MYSQL_PWD": "leak-variable"}
    entry = {"command": sys.executable, "args": ["-c", script, *arguments], "env": env}
    async with ready_host({"dies": entry}, home=home) as host, bridged(host) as agent:
        assert "{'region': 'europe', 'code': '***'} ***" in (await reaches(host, "dies", "down")).last_error
        for_the_model = json.dumps(await agent.call("find_tools", {"query": "anything"}))
        assert "europe" in for_the_model
        assert "leak" not in for_the_model + await all_that_it_wrote(host)
    assert not [file for file in home.glob("narya.db*") if b"leak" in file.read_bytes()]
