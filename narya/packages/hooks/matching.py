"""Which names a hook's matcher stands for."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

_PLAIN_NAMES = re.compile(r"[\w\s|,-]+")


def matches(matcher: str, names: Iterable[str]) -> bool:
    return matcher.strip() in ("", "*") or any(map(_compiled(matcher), names))


@lru_cache(1024)
def _compiled(matcher: str) -> Callable[[str], object]:
    if _PLAIN_NAMES.fullmatch(matcher):
        return {name.strip() for name in re.split("[|,]", matcher)}.__contains__
    # RE2 takes linear time, so no expression can stall the host. Few hooks need it.
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        expression = re2.compile(matcher.encode(errors="replace"), options)
    except re2.error:
        # The hook may be a guard, so it runs too often rather than never.
        return lambda _: True
    return lambda name: expression.search(name.encode(errors="replace"))
