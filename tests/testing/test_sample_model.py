"""The sample model's script, connections and faults, as a plain HTTP client sees them."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from narya.testing import Call, Reply, sample_model

PATHS = {
    "anthropic": "/messages",
    "openai-responses": "/responses",
    "openai-chat": "/chat/completions",
    "gemini": "/models/sample:streamGenerateContent?alt=sse",
}
HELLO = [{"role": "user", "content": "Hello"}]
BODIES = {
    "anthropic": {"model": "sample", "stream": True, "max_tokens": 64_000, "messages": HELLO},
    "openai-responses": {"model": "sample", "stream": True, "input": HELLO},
    "openai-chat": {"model": "sample", "stream": True, "messages": HELLO},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]},
}
ENDINGS = {
    "anthropic": b"message_stop",
    "openai-responses": b"response.completed",
    "openai-chat": b"[DONE]",
    "gemini": b"finishReason",
}
every_wire = pytest.mark.parametrize("api", PATHS)


def connect(model):
    return http.client.HTTPConnection(urlsplit(model.provider()["url"]).netloc, timeout=10)


def send(connection, model, api, **fields):
    path = urlsplit(model.provider(api)["url"]).path + PATHS[api]
    connection.request("POST", path, json.dumps(BODIES[api] | fields), {"anthropic-version": "2023-06-01"})


@contextmanager
def asking(model, api="openai-chat", **fields):
    with closing(connect(model)) as connection:
        send(connection, model, api, **fields)
        with connection.getresponse() as response:
            yield response


def ask(model, api="openai-chat", **fields):
    with asking(model, api, **fields) as response:
        return response.status, response.read()


def read_until(response, wanted):
    received = b""
    while wanted not in received:
        more = response.read1()
        assert more
        received += more
    return received


def test_the_config_names_the_provider_and_its_key():
    with sample_model(api_key="secret") as model:
        entry = model.provider("gemini")
        assert entry == {"api": "gemini", "url": entry["url"], "api_key": "secret"}
        assert entry["url"].startswith("http://127.0.0.1:")
        assert model.config("gemini") == {
            "providers": {"sample": entry},
            "sessions": {"model": "sample/sample"},
        }


def test_mistakes_in_a_script_are_named():
    with pytest.raises(ValueError, match="stream-error"):
        Reply(fault="slow")
    with pytest.raises(TypeError, match="not a string"), sample_model("Hello"):
        pass
    with sample_model() as model, pytest.raises(ValueError, match="openai-chat"):
        model.provider("openai")


def test_a_list_is_used_up_in_order_and_can_grow():
    with sample_model(["First", lambda request: request.messages[0].text.upper()]) as model:
        assert b"First" in ask(model)[1]
        assert b"HELLO" in ask(model)[1]
        assert b"no reply left for request 3" in ask(model)[1]
        model.script.append("Later")
        assert b"Later" in ask(model)[1]
    assert [request.status for request in model.requests] == [200, 200, 400, 200]
    assert model.requests[0].body == BODIES["openai-chat"]


@pytest.mark.parametrize(("function", "error"), [(lambda _: 1 / 0, ZeroDivisionError), (id, TypeError)])
def test_a_function_that_fails_ends_its_request_and_then_the_block(function, error):
    with pytest.raises(error), sample_model(function) as model:
        status, body = ask(model)
    assert status == 400
    assert error.__name__.encode() in body


def test_one_connection_serves_a_long_conversation():
    with sample_model(lambda request: f"step-{len(request.messages)}") as model:
        with closing(connect(model)) as connection:
            for step in range(1, 201):
                send(connection, model, "openai-chat", messages=HELLO * step)
                assert f"step-{step}".encode() in connection.getresponse().read()
        assert model.connections == 1


def test_a_chunked_request_is_read():
    body = json.dumps(BODIES["openai-chat"]).encode()
    with sample_model(["One", "Two"]) as model, closing(connect(model)) as connection:
        for word in (b"One", b"Two"):
            connection.request("POST", "/openai-chat/v1/chat/completions", iter([body[:9], body[9:]]))
            assert word in connection.getresponse().read()


@every_wire
def test_each_word_is_a_delta(api):
    with sample_model(["ab " * 20_000]) as model:
        assert ask(model, api)[1].count(b'"ab "') == 20_000


def test_a_delay_paces_the_deltas():
    with sample_model([Reply("a b c", delay=0.02)]) as model:
        started = time.monotonic()
        assert b"[DONE]" in ask(model)[1]
        assert time.monotonic() - started >= 0.06


@every_wire
def test_a_held_reply_waits_after_its_first_word(api):
    hold = threading.Event()
    with sample_model([Reply("alpha omega", "Hmm", hold=hold)]) as model, asking(model, api) as response:
        assert b"omega" not in read_until(response, b"alpha")
        hold.set()
        assert b"omega" in response.read()
    assert not model.requests[0].abandoned.is_set()


@pytest.mark.parametrize("fields", [{"calls": [Call("read")]}, {"fault": 500}])
def test_a_held_reply_with_no_text_sends_nothing_and_notices_a_hang_up(fields):
    asked = threading.Event()

    def held(request):
        asked.set()
        return Reply(hold=threading.Event(), **fields)

    with sample_model(held) as model:
        with closing(connect(model)) as connection:
            send(connection, model, "openai-chat")
            assert asked.wait(10)
            connection.sock.shutdown(1)
            assert connection.sock.recv(1) == b""
        assert model.requests[0].abandoned.is_set()


@pytest.mark.parametrize("fields", [{"hold": threading.Event()}, {"fault": "silent"}])
def test_the_end_of_the_block_ends_a_waiting_reply(fields):
    with sample_model([Reply("alpha omega", **fields)]) as model:
        connection = connect(model)
        send(connection, model, "openai-chat")
        response = connection.getresponse()
        read_until(response, b"alpha")
    with closing(connection), pytest.raises(http.client.IncompleteRead) as raised:
        response.read()
    assert b"omega" not in raised.value.partial
    assert model.requests[0].abandoned.wait(10)


@every_wire
@pytest.mark.parametrize("calls", [[], [Call("read", {"path": "the file is called omega"})]])
def test_a_stream_is_cut_inside_its_last_part(api, calls):
    text = "alpha" if calls else "alpha omega"
    with sample_model([Reply(text, calls=calls, fault=fault) for fault in ("cut", "unfinished")]) as model:
        with pytest.raises(http.client.IncompleteRead) as raised:
            ask(model, api)
        status, unfinished = ask(model, api)
    assert status == 200
    assert not raised.value.partial.endswith(b"\n\n")
    assert b"alpha" in raised.value.partial
    assert b"alpha" in unfinished
    assert b"omega" not in unfinished
    assert ENDINGS[api] not in raised.value.partial + unfinished


def test_an_endless_event_goes_on_until_the_client_leaves():
    with sample_model([Reply(fault="endless")]) as model:
        with asking(model) as response:
            assert b"\n" not in response.read(4 << 20)
        assert model.requests[0].abandoned.wait(10)


def test_html_comes_in_place_of_a_stream():
    with sample_model([Reply(fault="html")]) as model, asking(model) as response:
        assert (response.status, response.headers["Content-Type"]) == (200, "text/html")
        assert response.read().startswith(b"<!DOCTYPE html>")


@every_wire
def test_the_time_to_wait_is_where_the_wire_puts_it(api):
    with sample_model([Reply(fault=429, retry_after=1.5)]) as model, asking(model, api) as response:
        given = (response.headers["Retry-After"], b'"retryDelay": "1.5s"' in response.read())
    assert given == ((None, True) if api == "gemini" else ("1.5", False))


def test_anthropic_caches_only_what_is_marked():
    plain = [{"type": "text", "text": "a" * 8000}]
    marked = [plain[0] | {"cache_control": {"type": "ephemeral"}}]
    with sample_model(lambda _: "Hi") as model:
        replies = [
            ask(model, "anthropic", stream=False, system=each) for each in (plain, marked, marked, plain)
        ]
    usages = [json.loads(body)["usage"] for _, body in replies]
    names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    counts = [[usage[name] for name in names] for usage in usages]
    assert counts == [[2002, 0, 0], [2, 2000, 0], [2, 0, 2000], [2002, 0, 0]]


@pytest.mark.parametrize("window", [None, 4096])
def test_the_window_is_reported_as_llama_cpp_does(window):
    with sample_model(context_window=window) as model, closing(connect(model)) as connection:
        connection.request("GET", "/props")
        response = connection.getresponse()
        assert response.status == (200 if window else 404)
        assert json.load(response).get("default_generation_settings", {}).get("n_ctx") == window
