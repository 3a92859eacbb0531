"""Between the model's attrs types and the JSON shapes of the API."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, get_origin

import attrs
from cattrs import Converter, override
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn
from cattrs.strategies import configure_union_passthrough
from msgspec import UNSET

from narya._util.text import camel_case
from narya.model.common import OPAQUE


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _wire_names(cls: Any) -> dict[str, Any]:
    return {
        field.name: override(rename=camel_case(field.name), omit_if_default=field.default in (None, UNSET))
        for field in attrs.fields(get_origin(cls) or cls)
    }


def _is_model(cls: Any) -> bool:
    return attrs.has(get_origin(cls) or cls)


converter = Converter(detailed_validation=False)
configure_union_passthrough(str | int | float | bool | None, converter)
converter.register_unstructure_hook(datetime, format_time)
converter.register_structure_hook(datetime, lambda text, _: datetime.fromisoformat(text))
converter.register_unstructure_hook_func(lambda cls: cls in OPAQUE, lambda value: value)
converter.register_structure_hook_func(lambda cls: cls in OPAQUE, lambda value, _: value)


@converter.register_unstructure_hook_factory(_is_model)
def _unstructure_model(cls: Any) -> Callable[[Any], Any]:
    return make_dict_unstructure_fn(cls, converter, **_wire_names(cls))


@converter.register_structure_hook_factory(_is_model)
def _structure_model(cls: Any) -> Callable[[Any, Any], Any]:
    return make_dict_structure_fn(cls, converter, **_wire_names(cls))
