"""Choosing a model, which leads a newcomer from no key to a default."""

import os
from collections.abc import Mapping
from typing import Any

from narya.cli.models import save_default_model, session_defaults
from narya.cli.providers import about_key, all_providers, find_provider, save_key
from narya.errors import NaryaError, Problem
from narya.operations.providers import QueryModels
from narya.terminal.conversation import Conversation
from narya.terminal.frames import Item

_PAGE = 10_000
_OTHER = "\0"


def choose_model(chat: Conversation, model: str = "") -> None:
    """Change the model"""
    if model:
        name, _, rest = model.partition("/")
        if not rest:
            raise NaryaError(Problem.NO_MODEL, "Give PROVIDER/MODEL, or only /model to choose from a list.")
        _provide_key(chat, find_provider(chat.client, name))
    else:
        model = _pick_model(chat, _pick_provider(chat))
    chat.change(model=model)
    if "model" in session_defaults(chat.client.home):
        chat.display.note(f"The model is {model}. /default keeps it for new sessions.")
    else:
        keep_model(chat)


def keep_model(chat: Conversation, _: str = "") -> None:
    """Use this model for new sessions"""
    if not (model := chat.session.get("model")):
        raise NaryaError(Problem.NO_MODEL, "No model is chosen. Type /model.")
    save_default_model(chat.client, model)
    chat.display.note(f"The model is {model}, for new sessions too.")


def _pick_provider(chat: Conversation) -> Mapping[str, Any]:
    providers = all_providers(chat.client)
    ordered = sorted(providers.values(), key=lambda each: ("keySource" not in each, each["auth"] != "ready"))
    items = [Item(each["name"], each["name"], f"key: {about_key(each)}") for each in ordered]
    current = chat.session.get("model", "").partition("/")[0]
    provider: Mapping[str, Any] = providers[chat.prompt("Choose a provider", items, current=current)]
    _provide_key(chat, provider)
    return provider


def _provide_key(chat: Conversation, provider: Mapping[str, Any]) -> None:
    if provider["auth"] != "ready" and "keyVariable" in provider:
        home = chat.client.home
        chat.display.note(f"The key is saved in {home.variables}, and sent only to {provider['url']}")
        key = chat.prompt(f"Paste your key for {provider['name']}", is_secret=True)
        save_key(chat.client, provider["keyVariable"], key)


def _pick_model(chat: Conversation, provider: Mapping[str, Any]) -> str:
    name = provider["name"]
    try:
        with chat.display.doing(f"Asking {name} for its models"):
            models = chat.client.every(QueryModels(provider=name, environment=dict(os.environ), limit=_PAGE))
    except NaryaError as error:
        advice = f"/model tries again, and /model {name}/NAME needs no list."
        raise NaryaError(Problem.PROVIDER_FAILED, f"{error.message}\n{advice}") from None
    items = [Item(each["id"], each["id"], _about(each)) for each in models]
    items.append(Item(_OTHER, "Another…", "type its name"))
    if (model := chat.prompt("Choose a model", items, current=chat.session.get("model"))) != _OTHER:
        return model
    return f"{name}/{chat.prompt(f'The name of a model of {name}').strip().removeprefix(f'{name}/')}"


def _about(model: Mapping[str, Any]) -> str:
    parts = [f"{model['contextWindow'] // 1000:,}k context"] if "contextWindow" in model else []
    if "inputPrice" in model and "outputPrice" in model:
        parts.append(f"${model['inputPrice']:.4g} in, ${model['outputPrice']:.4g} out")
    return " · ".join(parts)
