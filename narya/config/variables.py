"""`${NAME}` and `${NAME:-default}`."""

import re
from collections.abc import Mapping

from narya._util.masking import Secrets

_REFERENCE = re.compile(r"\$(?:(?P<escaped>\$)(?=\{)|\{(?P<body>[^}]*)\})")
_BODY = re.compile(r"(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?", re.DOTALL)


def literal(value: object) -> str:
    """A value as config.toml must have it, for none of it to be taken for a variable."""
    return str(value).replace("${", "$${")


class Variables:
    """Values from .env, then from a caller's environment, then from the host's."""

    def __init__(self, saved: Mapping[str, str], environment: Mapping[str, str], secrets: Secrets) -> None:
        self._saved, self._environment, self._secrets = saved, environment, secrets

    def with_caller(self, environment: Mapping[str, str]) -> "Variables":
        if not environment:
            return self
        return Variables(self._saved, {**self._environment, **environment}, self._secrets)

    def saved_for(self, text: str) -> dict[str, str]:
        """The values in .env that a text may refer to."""
        return {name: self._saved[name] for name in re.findall(r"\$\{(\w+)", text) if name in self._saved}

    def expand(self, text: str) -> str:
        """Raises `ValueError` for a variable with no value. `$${` is a literal `${`."""
        # Past the last brace, the pattern would search to the end from each `${`.
        end = text.rfind("}") + 1
        return _REFERENCE.sub(self._value, text[:end]) + text[end:].replace("$${", "${")

    def value_of(self, name: str) -> str | None:
        return self._saved.get(name, self._environment.get(name))

    def _value(self, reference: re.Match[str]) -> str:
        if reference["escaped"]:
            return "$"
        body = _BODY.fullmatch(reference["body"])
        if body is None:
            raise ValueError(
                f"{reference[0]} is not ${{NAME}} or ${{NAME:-default}}; write $${{ for a literal"
            )
        name, default = body["name"], body["default"]
        if default and "${" in default:
            raise ValueError(f"the default of ${{{name}}} cannot hold another variable")
        value = self.value_of(name)
        if not value and default is not None:
            return default
        if value is None:
            raise ValueError(f"${{{name}}} is not set; add it to .env beside config.toml")
        if name in self._saved:
            # People keep a value out of the config because it is secret, whatever they call it.
            self._secrets.add(value)
        self._secrets.add_named({name: value})
        return value
