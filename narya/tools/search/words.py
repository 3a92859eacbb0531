"""Splitting text into the words that search works with. FTS5 then folds and stems them."""

import re
import unicodedata
from itertools import pairwise

# Kana and Han, which are written without spaces, and Hangul, which joins particles to its words.
_UNSPACED = "\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134a"
_RUN = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_FILLER = re.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|d|did|do|does|for|from|had|has|have|he|her|here"
    "|his|how|i|if|in|into|is|it|its|just|ll|m|me|my|of|on|or|our|please|re|s|she|should|so|some|t|that|the"
    "|their|them|then|there|these|they|this|those|to|us|ve|was|we|were|what|when|where|which|who|will|with"
    "|would|you|your"
)


def words(text: str) -> list[str]:
    """`getURL` gives `getURL`, `get` and `URL`. Unspaced text gives each character and each pair."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            found += [*unspaced, *map("".join, pairwise(unspaced))]
        elif word.islower() or len(parts := _CASE_CHANGE.split(word)) == 1:
            found.append(word)
        else:
            found += [word, *parts]
    return found


def query_words(query: str) -> list[str]:
    """Each word once, without English function words unless the query has nothing else."""
    found = list(dict.fromkeys(word.lower() for word in words(query)))
    return [word for word in found if not _FILLER.fullmatch(word)] or found
