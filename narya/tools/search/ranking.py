"""The one ranked search of tools.

Each registry entry has an index of its own, for as long as it lives. Scores are BM25F, added up here because
FTS5's `bm25()` knows one table only. So a ranking depends on the entries searched and on nothing else: not on
servers that the caller cannot see, and not on earlier searches.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from weakref import WeakKeyDictionary

import trio

from narya.tools.entry import Item, RegistryEntry
from narya.tools.search.index import Index
from narya.tools.search.query import Phrase, ideas, synonyms

_QUERY_CHARACTERS = 2_000
_SATURATION = 1.5
# "repo" also finds "repository", and a whole word scores as a prefix too, so it still ranks higher.
_PREFIX_WEIGHT = 1.5
# A synonym counts for less than the query's own word, which gets 2.5 as a word and as a prefix.
_SYNONYM_WEIGHT = 1.75
# A rare synonym would otherwise outrank the best match of a common word that the query does use.
_SYNONYM_CEILING = 0.9


def named(items: Iterable[Item], query: str) -> list[Item]:
    """The tools whose own or listed name is exactly the query, white space around it aside."""
    spellings = {query, query.strip()}
    return [item for item in items if item.tool.name in spellings or item.listed_as in spellings]


class Search:
    def __init__(self) -> None:
        self._indexes: WeakKeyDictionary[RegistryEntry, Index] = WeakKeyDictionary()
        self._one_thread = trio.CapacityLimiter(1)

    async def rank(self, entries: Sequence[RegistryEntry], query: str) -> list[Item]:
        """Every tool that matches a word or a synonym, best first.

        Exact names lead, and ties go by server and name. A blank query matches every tool.
        """
        return await trio.to_thread.run_sync(
            self._rank, entries, query, limiter=self._one_thread, abandon_on_cancel=True
        )

    def _rank(self, entries: Sequence[RegistryEntry], query: str) -> list[Item]:
        items = [item for entry in entries for item in entry.items]
        trimmed = query.strip()[:_QUERY_CHARACTERS]
        scores = self._scores(entries, trimmed, len(items)) if trimmed else dict.fromkeys(items, 0.0)
        scores |= dict.fromkeys(named(items, query), math.inf)
        return sorted(scores, key=lambda item: (-scores[item], item.server, item.tool.name))

    def _scores(self, entries: Sequence[RegistryEntry], query: str, tools: int) -> dict[Item, float]:
        for entry in entries:
            if entry not in self._indexes:
                self._indexes[entry] = Index(entry.items)
        scores_of = cache(partial(_term_scores, [self._indexes[entry] for entry in entries], tools))
        scores: dict[Item, float] = defaultdict(float)
        for idea in ideas(query):
            for item, score in _idea_scores(idea, scores_of).items():
                scores[item] += score
        return scores


def _idea_scores(idea: Phrase, scores_of: Callable[[str, float], dict[Item, float]]) -> dict[Item, float]:
    """Only a tool's best wording of an idea counts, so many synonyms are no better than one."""
    best = dict(scores_of(idea[0], _PREFIX_WEIGHT)) if len(idea) == 1 else {}
    ceiling = max(best.values(), default=math.inf) * _SYNONYM_CEILING
    for synonym in synonyms(idea):
        for item, score in scores_of(synonym, 0).items():
            best[item] = max(best.get(item, 0), min(score * _SYNONYM_WEIGHT, ceiling))
    return best


def _term_scores(indexes: Sequence[Index], tools: int, term: str, prefix_weight: float) -> dict[Item, float]:
    found = [row for index in indexes for row in index.frequencies(term)]
    as_word = _rarity(sum(whole > 0 for _, whole, _ in found), tools)
    as_prefix = _rarity(len(found), tools) * prefix_weight
    return {
        item: score
        for item, whole, begun in found
        if (score := as_word * _saturated(whole) + as_prefix * _saturated(begun))
    }


def _rarity(matches: int, tools: int) -> float:
    return math.log(1 + (tools - matches + 0.5) / (matches + 0.5))


def _saturated(frequency: float) -> float:
    return frequency / (frequency + _SATURATION)
