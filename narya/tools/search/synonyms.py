"""Other words for what a query says, from `vocabulary.txt`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import islice

from narya.tools.search.index import stems

_LONGEST_PHRASE = 3

Phrase = tuple[str, ...]


def phrases(terms: Sequence[str]) -> list[Phrase]:
    """The runs of two or more of these terms that the vocabulary knows, each once."""
    lengths = range(2, _LONGEST_PHRASE + 1)
    runs = (tuple(terms[start : start + length]) for start in range(len(terms)) for length in lengths)
    return [run for run in dict.fromkeys(runs) if len(run) > 1 and run in _vocabulary()]


def synonyms(phrase: Phrase) -> set[str]:
    """The terms that a tool might use instead."""
    return _vocabulary().get(phrase, set()) - set(phrase)


@cache
def _vocabulary() -> Mapping[Phrase, set[str]]:
    vocabulary: dict[Phrase, set[str]] = defaultdict(set)
    for line in files(__package__).joinpath("vocabulary.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            entries = [entry.split("-") for entry in line.replace(":", "").split()]
            terms = stems([line])
            meant, remaining = terms[: len(line.partition(":")[0].split())], iter(terms)
            for entry in entries:
                vocabulary[tuple(islice(remaining, len(entry)))].update(meant)
    return dict(vocabulary)
