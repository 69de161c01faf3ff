"""The files in a run that are for people: its model card and its resolved config."""

from pathlib import Path

import yaml

from wl.correction.components import component_needs
from wl.correction.run import Outcome, Plan
from wl.scoring.units import RATE_NAMES
from wl.storage.files import write_text
from wl.training.splits import Splits

CARD = """\
---
{metadata}---

# A whispering-llama run

It corrects speech recognition hypotheses: `wl correct DATA --model RUN -o OUT.jsonl`.

| | |
|---|---|
| first pass | {first_pass} |
| encoder | {encoder} |
| LLM | {llm} |
| rows | {train:,} train, {dev:,} dev |
| parts in use | {parts} |

## Dev results

{results}
"""
RESULTS = """\
{rate} with the `basic` normaliser. Checkpoints and weights were chosen on these rows, so expect more on new ones.

| system | {rate} |
|---|---|
{rows}"""


def write_card(folder: Path, plan: Plan, outcome: Outcome, splits: Splits) -> None:
    config = plan.config
    llm = config.llm.name if config.llm.enabled else None
    used = outcome.selection.weights if outcome.selection else ["llm"]
    metadata = {
        "library_name": "whispering-llama",
        "pipeline_tag": "automatic-speech-recognition",
        "base_model": [name for name in (llm, config.audio.encoder) if name],
    }
    card = CARD.format(
        metadata=yaml.safe_dump(metadata),
        first_pass=plan.nbest.asr if plan.nbest and not plan.nbest.given_lists else "another recogniser",
        encoder=config.audio.encoder or "none",
        llm=llm or "none",
        train=len(splits.train),
        dev=len(splits.dev),
        parts=", ".join(name for name in component_needs(plan) if name in used),
        results=_results(outcome),
    )
    write_text(folder / "README.md", card)
    write_text(folder / "config.yaml", config.to_yaml())


def _results(outcome: Outcome) -> str:
    if not outcome.dev_wer:
        return f"This run learned from a teacher's transcripts, and {outcome.summary}"
    rows = "\n".join(f"| {name.replace('_', ' ')} | {wer:.2f} |" for name, wer in outcome.dev_wer.items())
    return RESULTS.format(rate=RATE_NAMES[outcome.unit], rows=rows)
