"""Where a provider's requests go and with which key, from its preset, its entry and the variables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import TypeAlias
from urllib.parse import urlsplit

from attrs import evolve, field, frozen

from narya._util.masking import Secrets, is_secret_name
from narya.config.remote import remote_readers
from narya.config.types import ProviderConfig
from narya.config.variables import Variables
from narya.model.choices import Api
from narya.model.providers import KeySource
from narya.providers.presets import PRESETS, Preset
from narya.providers.quirks import Quirks

Places: TypeAlias = Mapping[KeySource, Mapping[str, str]]
"""The sets of variables, in order of precedence."""

_VARIABLE = re.compile(r"(?<!\$)\$\{(\w+)")
_PLACE_NAMES = {".env": ".env", "client": "the client's environment", "host": "the host's environment"}
_PRIVATE_DOMAINS = (".local", ".internal", ".lan", ".home.arpa")
_VERSIONED = re.compile(r"/v\d\w*$")


@frozen(kw_only=True)
class Endpoint:
    """Two are equal if their requests go to the same place with the same credentials."""

    name: str
    api: Api
    url: str = field(default="", repr=False)
    key: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    config: ProviderConfig = field(eq=False)
    preset: Preset = field(eq=False)
    key_source: KeySource | None = field(default=None, eq=False)
    key_variable: str | None = field(default=None, eq=False)
    # Why it cannot be used, with the next step.
    problem: str | None = field(default=None, eq=False)
    lacks_only_key: bool = field(default=False, eq=False)

    @property
    def is_local(self) -> bool:
        return bool((address := self._address()) and address.is_loopback)

    @property
    def is_self_hosted(self) -> bool:
        """Whether it may be a server such as llama.cpp, which can say what window it has loaded."""
        address, host = self._address(), urlsplit(self.url).hostname or ""
        is_private = address.is_private if address else "." not in host or host.endswith(_PRIVATE_DOMAINS)
        return self.name == "ollama" or (is_private and not self.preset.price_list)

    def url_of(self, path: str, *, from_root: bool = False) -> str:
        """`path` may have a query. `from_root` leaves out the version that ends the address."""
        base, _, query = self.url.partition("?")
        url = (_VERSIONED.sub("", base) if from_root else base).rstrip("/") + path
        return f"{url}{'&' if '?' in path else '?'}{query}" if query else url

    def _address(self) -> IPv4Address | IPv6Address | None:
        host = urlsplit(self.url).hostname or ""
        try:
            return ip_address("127.0.0.1" if host == "localhost" else host)
        except ValueError:
            return None


def secret_texts(config: ProviderConfig) -> list[str]:
    """The entry's key and its secret headers, as written."""
    headers = [value for name, value in config.headers.items() if is_secret_name(name)]
    return [text for text in (config.api_key, *headers) if text]


def variables_in(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in _VARIABLE.findall(text)]


def resolve(name: str, config: ProviderConfig, places: Places) -> Endpoint:
    """A key and an address from variables come from one place, so that no client can redirect a key."""
    api = config.api or (PRESETS[name].api if name in PRESETS else "openai-chat")
    preset = PRESETS.get(name) or Preset(api, "", quirks=Quirks(cache_key=api == "openai-responses"))
    secrets = secret_texts(config)
    key_names = [*(preset.key_variables if config.api_key is None else ()), *variables_in(secrets)]
    key_source, key_variable = _first_set(key_names, places)
    is_written = any("${" not in text for text in secrets)
    endpoint = Endpoint(
        name=name,
        api=api,
        config=config,
        preset=preset,
        key_source=key_source or ("config" if is_written else None),
        key_variable=key_variable or next(iter(key_names), None),
    )
    if config.mistake:
        return evolve(endpoint, problem=f'The entry of provider "{name}" has a mistake: {config.mistake}.')

    url_names = variables_in([config.url]) if config.url else preset.url_variables
    # A secret in the config goes to a preset's own address, or to one from the .env beside it.
    url_places: Places = {".env": places[".env"]} if is_written and not config.url else places
    url_source, url_variable = _first_set(url_names, url_places)
    source = key_source or url_source
    if source and url_source and source != url_source:
        order, stray = list(places), url_variable
        _, url_variable = _first_set(url_names, {source: url_places.get(source, {})})
        if not url_variable and order.index(url_source) < order.index(source):
            # To go on would send the conversation to an address that the user has asked not to use.
            return evolve(
                endpoint,
                problem=f"{stray} is set in {_PLACE_NAMES[url_source]}, but {key_variable} in "
                f"{_PLACE_NAMES[source]}. A key and its address come from one place: set both in .env.",
            )
    try:
        return _fill_in(endpoint, places[source] if source else {}, places, url_variable)
    except ValueError as error:
        return evolve(endpoint, problem=f'Provider "{name}" cannot be used: {error}.')


def _fill_in(
    endpoint: Endpoint, place: Mapping[str, str], places: Places, url_variable: str | None
) -> Endpoint:
    """The address and the secrets come from `place`, and other headers from any place."""
    name, config, preset = endpoint.name, endpoint.config, endpoint.preset
    # These get `Secrets` of their own, or an address from .env would be masked wherever it is shown.
    in_place = Variables({}, place, Secrets())
    anywhere = Variables(places[".env"], places["host"], Secrets()).with_caller(places["client"])
    url = preset.url
    if config.url or url_variable:
        try:
            url = remote_readers(in_place.expand)["url"](config.url or f"${{{url_variable}}}").rstrip("/")
        except ValueError as error:
            raise ValueError(f"{url_variable or 'url'}: {error}") from None
        url += "" if config.url or _VERSIONED.search(url) else preset.version_path
    step = f"Run `narya providers key {name}`"
    if endpoint.key_variable and not endpoint.key_source and ":-" not in "".join(secret_texts(config)):
        problem = f'Provider "{name}" has no key. {step}, or set {endpoint.key_variable}.'
        return evolve(endpoint, url=url, problem=problem, lacks_only_key=True)
    if config.api_key is None:
        key = next((place[each] for each in preset.key_variables if place.get(each)), "").strip()
    else:
        key = in_place.expand(config.api_key).strip()
    if not (key.isascii() and key.isprintable()):
        return evolve(endpoint, url=url, problem=f'The key of "{name}" is not one line of ASCII. {step}.')
    headers: dict[str, str] = {}
    for header, value in config.headers.items():
        variables = in_place if is_secret_name(header) else anywhere
        headers |= remote_readers(variables.expand)["headers"]({header: value})
    return evolve(endpoint, url=url, key=key or None, headers=tuple(headers.items()))


def _first_set(names: Sequence[str], places: Places) -> tuple[KeySource | None, str | None]:
    found = ((source, name) for source, place in places.items() for name in names if place.get(name))
    return next(found, (None, None))
