"""What the host has learnt about one provider, as reached with one key."""

import math
from contextlib import suppress

import trio
from attrs import Factory, define

from narya._util.masking import Secrets
from narya._util.text import one_line
from narya.providers import discovery
from narya.providers.client import Client
from narya.providers.endpoint import Endpoint
from narya.providers.failures import AttemptError
from narya.providers.prices import Facts, catalogued
from narya.providers.quirks import Quirks

_LOOK_UP_SECONDS = 2
# For how many seconds an answer is trusted. A self-hosted server may be restarted with another window.
_FRESH, _FRESH_SELF_HOSTED, _FRESH_GUESS = 600, 30, 1
_MESSAGE_LENGTH = 1500
_MOST_MODELS = 1024


@define
class KnownModel:
    quirks: Quirks
    discovered: Facts | None = None
    # An output limit that a refusal has told of.
    max_output: int | None = None
    stale_at: float = -math.inf
    lock: trio.Lock = Factory(trio.Lock)


class Account:
    def __init__(self, client: Client, secrets: Secrets) -> None:
        self.client = client
        self.is_rejected = False
        self.last_error: str | None = None
        self._secrets = secrets
        self._models: dict[str, KnownModel] = {}

    def known(self, endpoint: Endpoint, name: str) -> KnownModel:
        if name not in self._models:
            if len(self._models) >= _MOST_MODELS:
                del self._models[next(iter(self._models))]
            self._models[name] = KnownModel(endpoint.preset.quirks)
        return self._models[name]

    def note_success(self) -> None:
        self.is_rejected, self.last_error = False, None

    def note_failure(self, endpoint: Endpoint, failure: AttemptError) -> str:
        """The failure in words that are safe to show."""
        message = one_line(self._secrets.mask(f"{endpoint.name}: {failure.text}"), _MESSAGE_LENGTH)
        if failure.rejects_key:
            self.is_rejected = True
            if endpoint.key_variable:
                message += f" (To change the key, run `narya providers key {endpoint.name}`.)"
            else:
                message += f" (Check api_key under [providers.{endpoint.name}] in the config.)"
        self.last_error = message
        return message

    async def refresh(self, endpoint: Endpoint, name: str, known: KnownModel) -> None:
        """Ask every source that can add to the config, unless that was done lately. A source may fail."""
        if trio.current_time() < known.stale_at:
            return
        async with known.lock:
            if trio.current_time() >= known.stale_at:
                await self._discover(endpoint, name, known)

    async def _discover(self, endpoint: Endpoint, name: str, known: KnownModel) -> None:
        configured = Facts(endpoint.config.models.get(name, {}))
        has_window = "context_window" in configured.values
        loaded = listed = catalogue = Facts()
        awaits_catalogue = not (has_window and configured.has_prices)
        fresh_for = _FRESH_SELF_HOSTED if endpoint.is_self_hosted else _FRESH

        async def ask_server() -> None:
            nonlocal loaded, fresh_for
            window, is_guess = await discovery.loaded_window(self.client, endpoint, name)
            loaded = Facts({"context_window": window} if window else {})
            fresh_for = _FRESH_GUESS if is_guess else fresh_for

        async def ask_list() -> None:
            nonlocal listed
            with suppress(AttemptError):
                listed = discovery.find(await discovery.listed_models(self.client, endpoint), name)

        async def ask_catalogue() -> None:
            nonlocal catalogue, awaits_catalogue
            catalogue = (await catalogued(endpoint, [name])).get(name, Facts())
            awaits_catalogue = False

        with trio.move_on_after(_LOOK_UP_SECONDS) as look_up:
            async with trio.open_nursery() as nursery:
                if not has_window and (endpoint.is_self_hosted or endpoint.is_local):
                    nursery.start_soon(ask_server)
                if endpoint.preset.lists_limits and not (has_window and "max_output" in configured.values):
                    nursery.start_soon(ask_list)
                if awaits_catalogue:
                    nursery.start_soon(ask_catalogue)
        if look_up.cancelled_caught:
            # On a busy machine, the catalogue's import may take longer, but it goes on in its thread.
            fresh_for = min(fresh_for, _FRESH_GUESS if awaits_catalogue else _FRESH_SELF_HOSTED)
        known.discovered = loaded.over(listed).over(catalogue).over(known.discovered or Facts())
        known.stale_at = trio.current_time() + fresh_for
