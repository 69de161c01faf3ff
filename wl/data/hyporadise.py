"""Exporting n-best lists in the format of HyPoradise (Chen et al., 2023)."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wl.schema.rows import Row
from wl.storage.files import replacing


def write_hyporadise(path: Path, rows: Iterable[Row]) -> None:
    """Write one JSON array, with each row's hypotheses best first under `input` and its reference under `output`."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        file.write("[")
        for number, row in enumerate(rows):
            file.write((",\n" if number else "\n") + json.dumps(_record(row), ensure_ascii=False))
        file.write("\n]\n")


def _record(row: Row) -> dict[str, Any]:
    record: dict[str, Any] = {"id": row.id, "input": [hypothesis.text for hypothesis in row.hypotheses]}
    if row.text is not None:
        record["output"] = row.text
    scores = [hypothesis.logprob for hypothesis in row.hypotheses]
    if any(score is not None for score in scores):
        record["score"] = scores
    return record
