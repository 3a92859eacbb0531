"""What a query asks for, and other words for that from `vocabulary.txt`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import islice

from narya.tools.search.index import stems, words

_LONGEST_PHRASE = 3
_MOST_WORDS = 64
_FILLER = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|d|did|do|does|for|from|had|has|have|he|her|here"
    "|his|how|i|if|in|into|is|it|its|just|ll|m|me|my|of|on|or|our|please|re|s|she|should|so|some|t|that|the"
    "|their|them|then|there|these|they|this|those|to|us|ve|was|we|were|what|when|where|which|who|will|with"
    "|would|you|your"
)

Phrase = tuple[str, ...]


def ideas(query: str) -> list[Phrase]:
    """Each term once, and then each run of two or more that the vocabulary knows.

    English function words are no terms, unless the query has nothing else.
    """
    given = list(dict.fromkeys(word.lower() for word in words(query)))
    meaningful = [word for word in given if not _FILLER.fullmatch(word)] or given
    terms, lengths = stems(words(query)), range(2, _LONGEST_PHRASE + 1)
    runs = (tuple(terms[start : start + length]) for start in range(len(terms)) for length in lengths)
    phrases = [run for run in dict.fromkeys(runs) if len(run) > 1 and run in _vocabulary()]
    return [(term,) for term in dict.fromkeys(stems(meaningful[:_MOST_WORDS]))] + phrases[:_MOST_WORDS]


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
