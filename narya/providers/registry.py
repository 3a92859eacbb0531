"""The providers that a host knows of. Nothing here contacts one until a turn or a person asks."""

import re
from collections.abc import Mapping
from contextlib import suppress

import trio

from narya._util.masking import MASK, Secrets
from narya._util.secret_search import secrets_in_text
from narya._util.text import one_line, suggestion
from narya.config.types import ProviderConfig
from narya.errors import NaryaError, Problem
from narya.model.providers import ModelInfo, Provider
from narya.providers.account import Account
from narya.providers.client import Client
from narya.providers.discovery import listed_models
from narya.providers.endpoint import Endpoint, Places, resolve, secret_texts, variables_in
from narya.providers.failures import AttemptError
from narya.providers.model import Model
from narya.providers.presets import PRESETS
from narya.providers.prices import Facts, catalogued

_LIST_SECONDS = 15
_MOST_ACCOUNTS = 256
_LONGEST_ID = 256
# A shorter key is a placeholder such as "ollama", and masking it would garble ordinary text.
_SHORTEST_KEY = 8
_PLACEHOLDER = re.compile(
    r"(sk.)?((no|not)(.key)?.(needed|required|used|key)|lm.studio|placeholder|anything|dummy.key)",
    re.IGNORECASE,
)
_NO_ENTRY = ProviderConfig()


class Providers:
    def __init__(self, host_environment: Mapping[str, str], secrets: Secrets) -> None:
        self._host_environment, self._secrets = host_environment, secrets
        self._client = Client()
        self._accounts: dict[Endpoint, Account] = {}
        self._configured: Mapping[str, ProviderConfig] = {}
        self.configure({}, {})

    def configure(self, providers: Mapping[str, ProviderConfig], saved: Mapping[str, str]) -> None:
        """Take the config's entries and the variables of .env."""
        for endpoint in list(self._accounts):
            if providers.get(endpoint.name) != self._configured.get(endpoint.name):
                del self._accounts[endpoint]
        self._configured, self._saved = providers, saved
        self._entries = dict(sorted({**dict.fromkeys(PRESETS, _NO_ENTRY), **providers}.items()))
        # A preset's usual variable holds a key even if its entry names another.
        self.key_variables = {name for preset in PRESETS.values() for name in preset.key_variables}
        self._written_keys: set[str] = set()
        for entry in providers.values():
            texts = secret_texts(entry)
            self.key_variables.update(variables_in(texts))
            self._written_keys.update(text.split()[-1] for text in texts if text.strip() and "${" not in text)
        for name in providers:
            self._written_keys.update(secrets_in_text(self._resolve(name, {}).url))
        for key in self._keys({}):
            self._secrets.add(key)

    def describe(self, client_environment: Mapping[str, str]) -> list[Provider]:
        return [self._describe(self._resolve(name, client_environment)) for name in self._entries]

    async def list_models(
        self, provider: str | None, client_environment: Mapping[str, str]
    ) -> list[ModelInfo]:
        """With no provider named: of each that has an entry or a key, passing over those that fail."""
        if provider is not None:
            self._check_provider(provider)
            return await self._list(self._usable(provider, client_environment))
        lists: dict[str, list[ModelInfo]] = {}

        async def add(endpoint: Endpoint) -> None:
            with suppress(NaryaError):
                lists[endpoint.name] = await self._list(endpoint)

        async with trio.open_nursery() as nursery:
            for name in self._entries:
                endpoint = self._resolve(name, client_environment)
                if not endpoint.problem and (endpoint.key or name in self._configured):
                    nursery.start_soon(add, endpoint)
        return [model for name in sorted(lists) for model in lists[name]]

    def check(self, model_id: str) -> None:
        """Raises `NaryaError` unless this is `provider/model` with a known provider."""
        provider, _, name = model_id.partition("/")
        is_one_word = model_id.isprintable() and model_id == model_id.strip() and len(model_id) <= _LONGEST_ID
        if not (provider and name and is_one_word):
            message = f'"{one_line(model_id, 100)}" is not provider/model. Run `narya models` for a list.'
            raise NaryaError(Problem.INVALID_REQUEST, message)
        self._check_provider(provider)

    def model(self, model_id: str, client_environment: Mapping[str, str]) -> Model:
        """Raises `NaryaError`, with the next step, if its provider cannot be used."""
        self.check(model_id)
        provider, _, name = model_id.partition("/")
        endpoint = self._usable(provider, client_environment)
        account = self._account(endpoint)
        return Model(model_id, endpoint, account, account.known(endpoint, name))

    def mask_keys(self, text: str, client_environment: Mapping[str, str]) -> str:
        for key in sorted(self._keys(client_environment), key=len, reverse=True):
            text = text.replace(key, MASK)
        return text

    async def aclose(self) -> None:
        await self._client.aclose()

    def _places(self, client_environment: Mapping[str, str]) -> Places:
        return {".env": self._saved, "client": client_environment, "host": self._host_environment}

    def _keys(self, client_environment: Mapping[str, str]) -> set[str]:
        places = self._places(client_environment).values()
        keys = {place.get(name, "").strip() for place in places for name in self.key_variables}
        return {
            key
            for key in keys | self._written_keys
            if len(key) >= _SHORTEST_KEY and not _PLACEHOLDER.fullmatch(key)
        }

    def _check_provider(self, name: str) -> None:
        if name not in self._entries:
            named = f'"{one_line(name, 100)}"{suggestion(name, self._entries)}'
            raise NaryaError(Problem.INVALID_REQUEST, f"No provider is named {named}. Run `narya providers`.")

    def _resolve(self, name: str, client_environment: Mapping[str, str]) -> Endpoint:
        return resolve(name, self._entries[name], self._places(client_environment))

    def _usable(self, name: str, client_environment: Mapping[str, str]) -> Endpoint:
        endpoint = self._resolve(name, client_environment)
        if endpoint.problem:
            raise NaryaError(Problem.NO_MODEL, endpoint.problem)
        return endpoint

    def _account(self, endpoint: Endpoint) -> Account:
        if endpoint not in self._accounts:
            if len(self._accounts) >= _MOST_ACCOUNTS:
                del self._accounts[next(iter(self._accounts))]
            if endpoint.key and endpoint.key != endpoint.name:
                self._secrets.add(endpoint.key)
            self._secrets.add_named(dict(endpoint.headers))
            self._written_keys.update(secrets_in_text(endpoint.url))
            self._secrets.add_embedded(endpoint.url)
            self._accounts[endpoint] = Account(self._client, self._secrets)
        return self._accounts[endpoint]

    def _describe(self, endpoint: Endpoint) -> Provider:
        account = None if endpoint.problem else self._accounts.get(endpoint)
        in_url = Secrets()
        in_url.add_embedded(endpoint.url)
        problem = None if endpoint.lacks_only_key else endpoint.problem
        return Provider(
            name=endpoint.name,
            api=endpoint.api,
            url=in_url.mask(endpoint.url),
            auth="missing"
            if endpoint.problem
            else "rejected"
            if account and account.is_rejected
            else "ready",
            key_source=endpoint.key_source,
            key_variable=endpoint.key_variable,
            last_error=account.last_error if account else problem,
        )

    async def _list(self, endpoint: Endpoint) -> list[ModelInfo]:
        account = self._account(endpoint)
        try:
            with trio.move_on_after(_LIST_SECONDS) as waiting:
                listed = await listed_models(self._client, endpoint)
            if waiting.cancelled_caught:
                raise AttemptError(f"it gave no list of models within {_LIST_SECONDS} s")
        except AttemptError as failure:
            raise NaryaError(Problem.PROVIDER_FAILED, account.note_failure(endpoint, failure)) from None
        account.note_success()
        names, unknown = sorted({*listed, *endpoint.config.models}), Facts()
        catalogue = await catalogued(endpoint, names)
        return [
            Facts(endpoint.config.models.get(name, {}))
            .over(listed.get(name, unknown))
            .over(catalogue.get(name, unknown))
            .info(f"{endpoint.name}/{name}")
            for name in names
        ]
