"""Which parts of two lists of lines or words differ, in time that is near linear in their length.

Items that occur once on each side are matched first. What lies between them is searched for the fewest
changes, a few at a time. Once the allowed work is used up, each part that is left counts as replaced whole.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_WORK_FOR_ANY_SIZE = 200_000
_WORK_PER_ITEM = 4
_CHANGES_AT_A_TIME = 32

_Match = tuple[int, int, int]
"""Where a run of equal items starts on each side, and its length."""


class Difference(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


def differences(old: Sequence[str], new: Sequence[str]) -> list[Difference]:
    """In order. Everything between them is equal on both sides."""
    found: list[Difference] = []
    work = _WORK_FOR_ANY_SIZE + _WORK_PER_ITEM * (len(old) + len(new))
    pending = [Difference(0, len(old), 0, len(new))]
    while pending:
        part = _trimmed(old, new, pending.pop())
        left, right = old[part.old_start : part.old_end], new[part.new_start : part.new_end]
        matches: list[_Match] = []
        if work > 0 and right and not set(left).isdisjoint(right):
            work -= len(left) + len(right)
            if not (matches := _unique_matches(left, right)):
                matches, work = _nearby_matches(left, right, work)
        if matches:
            pending += reversed(_between(matches, part))
        elif left or right:
            found.append(part)
    return found


def equal_run(
    old: Sequence[str], new: Sequence[str], at_old: int, at_new: int, most: int, way: int = 1
) -> int:
    """How many items are equal from these places on, or before them if `way` is -1."""
    length, step = 0, 1
    # Comparing slices is many times faster than comparing items one by one.
    while step := min(step, most - length):
        offset = length if way > 0 else -length - step
        if old[at_old + offset : at_old + offset + step] == new[at_new + offset : at_new + offset + step]:
            length, step = length + step, min(step * 2, 65536)
        else:
            step //= 2
    return length


def _trimmed(old: Sequence[str], new: Sequence[str], part: Difference) -> Difference:
    old_start, old_end, new_start, new_end = part
    most = min(old_end - old_start, new_end - new_start)
    head = equal_run(old, new, old_start, new_start, most)
    tail = equal_run(old, new, old_end, new_end, most - head, -1)
    return Difference(old_start + head, old_end - tail, new_start + head, new_end - tail)


def _between(matches: list[_Match], part: Difference) -> list[Difference]:
    gaps = []
    at_old, at_new = part.old_start, part.new_start
    for x, y, length in [*matches, (part.old_end - at_old, part.new_end - at_new, 0)]:
        x, y = x + part.old_start, y + part.new_start
        if x > at_old or y > at_new:
            gaps.append(Difference(at_old, x, at_new, y))
        at_old, at_new = x + length, y + length
    return gaps


def _unique_matches(old: Sequence[str], new: Sequence[str]) -> list[_Match]:
    """The longest series of items that occur once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: y for y, item in enumerate(new) if in_new[item] == 1 and in_old.get(item) == 1}
    pairs = [(x, places[item], 1) for x, item in enumerate(old) if item in places]
    # `ends[n]` is the lowest place in `new` at which a series of n + 1 pairs ends.
    ends: list[int] = []
    ranks = []
    for _, y, _ in pairs:
        rank = bisect_left(ends, y) if ends and y < ends[-1] else len(ends)
        ends[rank : rank + 1] = [y]
        ranks.append(rank)
    series: list[_Match] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(ends) - len(series) - 1:
            series.append(pair)
    return series[::-1]


def _nearby_matches(old: Sequence[str], new: Sequence[str], work: int) -> tuple[list[_Match], int]:
    """Myers's search, begun again from the furthest point after every few changes. Returns the work left."""
    matches: list[_Match] = []
    x = y = 0
    while work > 0 and x < len(old) and y < len(new):
        # For each diagonal, the furthest point reached and the matches on the way there.
        paths: dict[int, tuple[int, int, tuple[_Match, ...]]] = {x - y: (x, y, ())}
        for _ in range(_CHANGES_AT_A_TIME):
            steps: dict[int, tuple[int, int, tuple[_Match, ...]]] = {}
            for diagonal, (x, y, way) in paths.items():
                if x < len(old) and x >= steps.get(diagonal + 1, (0,))[0]:
                    steps[diagonal + 1] = (x + 1, y, way)
                if y < len(new) and x >= steps.get(diagonal - 1, (0,))[0]:
                    steps[diagonal - 1] = (x, y + 1, way)
            paths = steps
            for diagonal, (x, y, way) in paths.items():
                most = min(len(old) - x, len(new) - y)
                if most and old[x] == new[y]:
                    length = equal_run(old, new, x, y, most)
                    paths[diagonal] = (x + length, y + length, (*way, (x, y, length)))
                    work -= length // 64
            work -= len(paths)
            if paths.get(len(old) - len(new), (-1,))[0] == len(old):
                break
        x, y, way = max(paths.values(), key=lambda path: path[0] + path[1])
        matches += way
    return matches, work
