"""`wl evaluate` beside jiwer: the same file in, the same figures out. Both sides read and parse the file.

write_rows(path)
assert with_wl(path) == with_jiwer(path)
"""

import json
import random
from collections import Counter
from itertools import accumulate, batched
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np

from wl.scoring.normalize import basic
from wl.scoring.report import evaluate

Figures = dict[str, dict[str, float]]

COUNTS = ("errors", "substitutions", "deletions", "insertions", "raw_errors")
RATES = ("wer", "cer", "match_rate")
DIGITS = 6
JIWER_BATCH = 20  # rows a call; larger batches were no faster


def write_rows(path: Path, rows: int = 100_000, hypotheses: int = 15, seed: int = 0) -> None:
    """Synthetic rows of 4 to 20 words, with cased, punctuated hypotheses that get about a fifth of them wrong."""
    chance = random.Random(seed)
    vocabulary = ["".join(chance.choices(ascii_lowercase, k=chance.randint(2, 8))) for _ in range(5000)]
    zipf = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def misheard(words: list[str], mistakes: int) -> list[str]:
        words = words.copy()
        for _ in range(mistakes):
            removed, added = chance.choice([(1, 1), (1, 1), (1, 1), (1, 0), (0, 1)])
            start = chance.randint(0, max(len(words) - 1, 0))
            words[start : start + removed] = chance.choices(vocabulary, k=added)
        return words

    with path.open("w", encoding="utf-8") as file:
        for number in range(rows):
            said = chance.choices(vocabulary, cum_weights=zipf, k=chance.randint(4, 20))
            heard = misheard(said, chance.randint(0, len(said) // 3))
            texts = [" ".join(misheard(heard, chance.randint(rank > 0, 2))) for rank in range(hypotheses)]
            row = {
                "id": f"u{number}",
                "speaker": f"s{number // 100}",
                "text": " ".join(said),
                "hypotheses": [
                    {"text": f"{text.capitalize()}.", "logprob": -1 - rank / 4} for rank, text in enumerate(texts)
                ],
                "corrected": " ".join(misheard(said, chance.randint(0, 2))),
            }
            file.write(json.dumps(row) + "\n")


def with_wl(path: Path) -> Figures:
    """Also works out the intervals, the paired test and the oracle by list length, which the peer is spared."""
    figures = {}
    for system, score in evaluate(path).systems.items():
        figures[system] = {name: round(getattr(score, name), DIGITS) for name in (*COUNTS, *RATES)}
        if comparison := score.vs_first_pass:
            figures[system] |= {"helped": comparison.helped, "harmed": comparison.harmed}
    return figures


def with_jiwer(path: Path) -> Figures:
    """jiwer at its best: batched calls, no transforms but splitting, and our normaliser, which is faster than its."""
    totals: dict[str, Counter[str]] = {system: Counter() for system in ("first_pass", "corrected", "oracle")}
    with path.open("rb") as file:
        for rows in batched(map(json.loads, file), JIWER_BATCH, strict=False):
            _add_jiwer_counts(rows, totals)
    figures = {}
    for system, total in totals.items():
        rates = {
            "wer": total["errors"] / total["words"],
            "cer": total["character_errors"] / total["characters"],
            "match_rate": total["matches"] / total["rows"],
        }
        counts = COUNTS if system == "first_pass" else (*COUNTS, "helped", "harmed")
        figures[system] = {name: total[name] for name in counts}
        figures[system] |= {name: round(100 * rate, DIGITS) for name, rate in rates.items()}
    return figures


def _add_jiwer_counts(rows: list[dict[str, Any]], totals: dict[str, Counter[str]]) -> None:
    import jiwer

    split, spell = jiwer.ReduceToListOfListOfWords(), jiwer.ReduceToListOfListOfChars()

    def errors_each(references: list[str], texts: list[str]) -> list[int]:
        return [
            sum(
                max(chunk.ref_end_idx - chunk.ref_start_idx, chunk.hyp_end_idx - chunk.hyp_start_idx)
                for chunk in chunks
                if chunk.type != "equal"
            )
            for chunks in jiwer.process_words(references, texts, split, split).alignments
        ]

    def by_system(per_candidate: list[list[Any]], best: list[int]) -> dict[str, list[Any]]:
        oracle = [per_candidate[rank][row] for row, rank in enumerate(best)]
        return {"first_pass": per_candidate[0], "corrected": per_candidate[-1], "oracle": oracle}

    # One column a candidate: each rank of the lists, then the corrected text.
    raw_references = [row["text"] for row in rows]
    lists = zip(*([hypothesis["text"] for hypothesis in row["hypotheses"]] for row in rows), strict=True)
    raw_columns = [*map(list, lists), [row["corrected"] for row in rows]]
    references = list(map(basic, raw_references))
    columns = [list(map(basic, column)) for column in raw_columns]

    raw_errors = [errors_each(raw_references, column) for column in raw_columns]
    errors = [errors_each(references, column) for column in columns]
    raw_best, best = (np.argmin(counts[:-1], axis=0).tolist() for counts in (raw_errors, errors))
    system_raw_errors, system_errors = by_system(raw_errors, raw_best), by_system(errors, best)

    for system, texts in by_system(columns, best).items():
        words = jiwer.process_words(references, texts, split, split)
        characters = jiwer.process_characters(references, texts, spell, spell)
        changes = np.subtract(system_errors[system], errors[0])
        totals[system].update(
            rows=len(rows),
            words=words.hits + words.substitutions + words.deletions,
            errors=sum(system_errors[system]),
            substitutions=words.substitutions,
            deletions=words.deletions,
            insertions=words.insertions,
            raw_errors=sum(system_raw_errors[system]),
            characters=sum(map(len, references)),
            character_errors=characters.substitutions + characters.deletions + characters.insertions,
            matches=system_errors[system].count(0),
            helped=int(np.sum(changes < 0)),
            harmed=int(np.sum(changes > 0)),
        )
