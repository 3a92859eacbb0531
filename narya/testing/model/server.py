"""The sample model: routes a request to its wire, judges it, and answers from the script."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import responses
from typing import Any, get_args
from urllib.parse import unquote, urlsplit

from .answer import PromptCache, make_answer, prefixes
from .exchange import Exchange, Listener
from .script import Api, ErrorFault, Json, ModelRequest, Reply, ScriptFunction, ScriptItem
from .streaming import send_stream
from .wires.anthropic import Anthropic
from .wires.base import MODEL, ProviderError, Wire, require
from .wires.chat import Chat
from .wires.gemini import Gemini
from .wires.responses import Responses
from .wires.rules import parse_body

_WIRES: dict[str, Wire] = {wire.api: wire for wire in (Anthropic(), Responses(), Chat(), Gemini())}
_HTML = "<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body>Sign in to go on.</body></html>\n"


class SampleModel:
    """A running sample model."""

    def __init__(
        self, script: Iterable[ScriptItem] | ScriptFunction, context_window: int | None, api_key: str | None
    ) -> None:
        if isinstance(script, str):
            raise TypeError("script must be a list or a function, not a string")
        self.script: list[ScriptItem] = [] if callable(script) else list(script)
        self.requests: list[ModelRequest] = []
        self.refusals: list[str] = []
        self.context_window = context_window
        self.api_key = api_key
        self._function = script if callable(script) else None
        self._script_errors: list[BaseException] = []
        self._cache = PromptCache()
        self._lock = threading.Lock()
        self._listener = Listener(self._respond)

    @property
    def connections(self) -> int:
        """How many connections it has accepted."""
        return self._listener.accepted

    def provider(self, api: Api = "openai-chat") -> dict[str, Any]:
        """Return a `[providers.NAME]` entry for one wire. Raises ValueError for an unknown one."""
        if api not in _WIRES:
            raise ValueError(f"api must be one of {', '.join(_WIRES)}, not {api!r}")
        entry = {"api": api, "url": f"http://127.0.0.1:{self._listener.port}/{api}/{_WIRES[api].version}"}
        return entry if self.api_key is None else entry | {"api_key": self.api_key}

    def config(self, api: Api = "openai-chat") -> dict[str, Any]:
        """Return the config of a host whose sessions use this model."""
        return {"providers": {"sample": self.provider(api)}, "sessions": {"model": f"sample/{MODEL}"}}

    def _respond(self, exchange: Exchange) -> None:
        raw = exchange.read_body()
        path = urlsplit(exchange.path).path
        if path.endswith("/props") and self.context_window:
            # This is how llama.cpp reports the window that it has loaded.
            return exchange.send(200, {"default_generation_settings": {"n_ctx": self.context_window}})
        for wire in _WIRES.values():
            route = f"{exchange.command} {path.removeprefix(f'/{wire.api}/{wire.version}')}"
            if not path.startswith(f"/{wire.api}/"):
                continue
            headers = {name.lower(): value for name, value in exchange.headers.items()}
            request = ModelRequest(wire.api, exchange.path, headers, raw)
            try:
                if re.fullmatch(f"POST {wire.endpoint}", route):
                    return self._generate(exchange, wire, request)
                if listed := re.fullmatch("GET /models(?:/(.+))?", route):
                    request.model = unquote(listed[1] or MODEL)
                    self._check_access(wire, request)
                    entry = wire.describe(request.model, self.context_window)
                    return exchange.send(200, entry if listed[1] else wire.listing(entry))
            except ProviderError as error:
                return _send_error(exchange, wire, request, error)
            except OSError:
                request.abandoned.set()
                raise
        return exchange.send(404, {"error": {"message": f"Not found: {exchange.command} {path}"}})

    def _check_access(self, wire: Wire, request: ModelRequest) -> None:
        if self.api_key is not None and wire.key(request) != self.api_key:
            raise wire.error("key")
        if request.model.startswith("missing"):
            raise wire.error("model", model=request.model)

    def _judge(self, wire: Wire, request: ModelRequest) -> tuple[Json, list[int] | None]:
        """Record the request, and return its body and cache marks unless it is refused."""
        try:
            try:
                body = parse_body(request.raw)
                marks = wire.read(request, body)
                self._check_access(wire, request)
            except KeyError as error:
                raise ProviderError(f"{error.args[0]}: Field required") from None
            except (AttributeError, TypeError, RecursionError) as error:
                raise ProviderError(f"A field of the request has the wrong type: {error}") from None
        except ProviderError as error:
            self.refusals.append(error.message)
            raise
        finally:
            self.requests.append(request)
        return body, marks

    def _generate(self, exchange: Exchange, wire: Wire, request: ModelRequest) -> None:
        body, marks = self._judge(wire, request)
        prompt = prefixes(request)
        tokens = prompt[-1].tokens
        if self.context_window and tokens > self.context_window:
            raise wire.error("overflow", tokens=tokens, window=self.context_window)
        reply = self._next_reply(request)
        error = _scripted_error(wire, reply, tokens, self.context_window)
        streams = request.stream and not error and reply.fault != "html"
        if reply.hold and not streams:
            exchange.wait(reply.hold)
        if error:
            error.message = reply.message or error.message
            return _send_error(exchange, wire, request, error, reply.retry_after)
        request.status = 200
        if reply.fault == "html":
            return exchange.send(200, _HTML)
        require(streams or not reply.fault, f"The fault {reply.fault} needs a request that streams.")
        answer = make_answer(reply, request, tokens, self._cache.use(prompt, marks))
        if streams:
            return send_stream(exchange, wire, list(wire.stream(answer, body)), reply)
        return exchange.send(200, wire.whole(answer, body))

    def _next_reply(self, request: ModelRequest) -> Reply:
        with self._lock:
            item = self.script.pop(0) if self.script else self._function
        if item is None:
            raise ProviderError(
                f"The sample model's script has no reply left for request {len(self.requests)}."
            )
        try:
            reply = item(request) if callable(item) else item
            if not isinstance(reply, str | Reply):
                raise TypeError(f"a script must give a string or a Reply, not {reply!r}")
        # `pytest.fail` raises a BaseException, and in this thread nobody would see it.
        except BaseException as error:
            self._script_errors.append(error)
            raise ProviderError(f"The sample model's script raised {error!r}") from None
        return Reply(reply) if isinstance(reply, str) else reply


def _scripted_error(wire: Wire, reply: Reply, tokens: int, window: int | None) -> ProviderError | None:
    if isinstance(reply.fault, int):
        return ProviderError(responses.get(reply.fault, "Overloaded"), reply.fault)
    if reply.fault not in get_args(ErrorFault):
        return None
    window = window or max(tokens - 1, 1)
    return wire.error(str(reply.fault), tokens=max(tokens, window + 1), window=window)


def _send_error(
    exchange: Exchange,
    wire: Wire,
    request: ModelRequest,
    error: ProviderError,
    retry_after: float | None = None,
) -> None:
    request.status = error.status
    exchange.send(error.status, wire.error_body(error, retry_after), wire.error_headers(retry_after))


@contextmanager
def sample_model(
    script: Iterable[ScriptItem] | ScriptFunction = (),
    context_window: int | None = None,
    api_key: str | None = None,
) -> Iterator[SampleModel]:
    """Serve a scripted model on 127.0.0.1, from threads of this process, for the length of the block.

    `script` is a list with an item for each request, or one function that answers them all. If a
    function raises, its request gets a 400, and the block raises the same exception as it ends.
    """
    model = SampleModel(script, context_window, api_key)
    try:
        with model._listener.serving():
            yield model
    finally:
        if model._script_errors:
            raise model._script_errors[0]
