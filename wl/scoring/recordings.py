"""Bringing transcripts that are cut differently to one cut: whole recordings, or the references' segments."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from wl.data.transcript_sets import Layout, TranscriptSet, whole_file
from wl.schema.rows import Hypothesis, Row
from wl.scoring.units import joined


def by_recording(side: TranscriptSet) -> TranscriptSet:
    """One row for each recording that its rows name. A text file is one recording."""
    if side.layout is Layout.LINES:
        return whole_file(Path(side.name))
    if side.layout is Layout.RECORDINGS:
        return side
    groups = _in_time(side.rows, lambda row: row.extra.get("recording") or str(row.audio or row.id))
    return replace(side, layout=Layout.RECORDINGS, rows=[as_one(name, rows) for name, rows in groups.items()])


def as_one(name: str, rows: list[Row]) -> Row:
    def whole(texts: Iterable[str | None]) -> str | None:
        given = [text for text in texts if text is not None]
        return joined(filter(None, given)) if given else None

    first_pass = whole(row.first_pass for row in rows if row.hypotheses)
    return Row(
        name,
        audio=rows[0].audio if len({row.audio for row in rows}) == 1 else None,
        text=whole(row.text for row in rows),
        hypotheses=() if first_pass is None else (Hypothesis(first_pass),),
        corrected=whole(row.corrected for row in rows),
    )


def in_segments(words: list[Row], segments: list[Row]) -> tuple[list[tuple[Row, Row]], list[str], list[str]]:
    """Each segment's words and the segment; then the channels that have no words, and those that have no segments.

    As in sclite, a word goes to the first segment that ends after its middle, or else to the last.
    """
    spoken, said = (_in_time(rows, _channel) for rows in (words, segments))
    pairs = []
    for channel, cuts in said.items():
        shares: list[list[str]] = [[] for _ in cuts]
        at = 0
        for word in spoken.get(channel, []):
            while at < len(cuts) - 1 and ((word.start or 0) + (word.end or 0)) / 2 >= (cuts[at].end or 0):
                at += 1
            shares[at].append(str(word.text))
        pairs += [(Row(cut.id, text=" ".join(share)), cut) for share, cut in zip(shares, cuts, strict=True)]
    silent = [name for name, cuts in said.items() if name not in spoken and any(cut.text for cut in cuts)]
    return [pair for pair in pairs if pair[1].text is not None], silent, [name for name in spoken if name not in said]


def _channel(row: Row) -> str:
    return f"{row.extra['recording']} {row.extra['channel']}".casefold()


def _in_time(rows: list[Row], group: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[group(row)].append(row)
    return {name: sorted(members, key=lambda row: row.start or 0) for name, members in groups.items()}
