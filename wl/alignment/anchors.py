"""Roughly where in a transcript each piece of speech lies, so that the exact search has little to cover.

Subtitle times are not used: they are often seconds off, or made for another cut or frame rate.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from wl.alignment.script import Script

ANCHOR_LETTERS = 8  # seldom shared by chance, and often right even where half the words are wrong
ANCHOR_STEP = 3
MOST_PLACES = 4  # of a phrase that keeps coming back, only the nearest are tried
MARGIN_LETTERS, REACH_LETTERS = 120, 2_000


def search_windows(heard: Sequence[str], script: Script) -> list[range]:
    """For each piece's letters, the positions at which its words may begin and end."""
    edges = np.cumsum([0, *map(len, heard)])
    chain = _longest_chain(_shared_phrases("".join(heard), script.letters))
    spoken, written = np.array([(-1, 0), *chain, (edges[-1] + 1, len(script.letters))]).T
    # A piece lies between the anchors on its two sides, unless those are so far apart that it must be guessed.
    guesses = np.interp(edges, spoken, written)
    firsts = np.maximum(written[np.searchsorted(spoken, edges[:-1]) - 1], guesses[:-1] - REACH_LETTERS)
    lasts = np.minimum(written[np.searchsorted(spoken, edges[1:])], guesses[1:] + REACH_LETTERS)
    starts = np.searchsorted(script.offsets, firsts - MARGIN_LETTERS)
    stops = np.searchsorted(script.offsets, lasts + MARGIN_LETTERS, side="right")
    return [range(start, max(stop, start + 1)) for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def _shared_phrases(heard: str, written: str) -> Iterator[tuple[int, int]]:
    """Pairs of offsets. Those of one phrase come last first, so that a rising chain can use only one of them."""
    starts = range(0, len(heard) - ANCHOR_LETTERS + 1, ANCHOR_STEP)
    places: dict[str, list[int]] = {heard[start : start + ANCHOR_LETTERS]: [] for start in starts}
    for offset in range(len(written)):
        if (found := places.get(written[offset : offset + ANCHOR_LETTERS])) is not None:
            found.append(offset)
    for start in starts:
        found = places[heard[start : start + ANCHOR_LETTERS]]
        nearest = bisect_left(found, start * len(written) / len(heard))
        first = max(0, min(nearest - MOST_PLACES // 2, len(found) - MOST_PLACES))
        yield from ((start, offset) for offset in reversed(found[first : first + MOST_PLACES]))


def _longest_chain(pairs: Iterator[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest increasing subsequence, by patience sorting."""
    ends: list[int] = []  # for each length, the least offset at which a chain of that length ends
    chains: list[tuple] = [()]  # and that chain, as its last pair and the rest
    for pair in pairs:
        length = bisect_left(ends, pair[1])
        if ends[length : length + 1] != [pair[1]]:
            ends[length : length + 1] = [pair[1]]
            chains[length + 1 : length + 2] = [(pair, chains[length])]
    chain, links = [], chains[-1]
    while links:
        pair, links = links
        chain.append(pair)
    return chain[::-1]
