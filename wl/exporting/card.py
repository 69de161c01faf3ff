"""What the user of an export must know, for the terminal and for the folder's README."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import yaml

from wl.correction.run import Run
from wl.scoring.units import RATE_NAMES

PART_NAMES = {"decoder": "tuned Whisper", "llm": "tuned LLM"}
FROZEN_ENCODER = (
    "Warning: its encoder was frozen, so the decoder was tuned on the frames of speech alone, and other libraries "
    "show it the padding too. That can raise its WER, so measure it there, or train with decoder.tune_encoder=true."
)
ONE_CLIP = (
    "Give it one utterance at a time. Tuned on single clips, it can stop after the first of several, "
    "and so drop most of a long recording; cut that at its pauses first."
)
CARD = """\
---
{metadata}---

# The {part} of a whispering-llama run

`FOLDER` is the path of this folder.

```python
{usage}
```

{notes}
"""


class Exported(NamedTuple):
    library: str
    part: Literal["decoder", "llm"]
    base: str
    usage: str  # Python
    caveats: Sequence[str] = ()  # of this format


def remarks(run: Run, exported: Exported) -> list[str]:
    notes = [_second_pass(run, exported.part)]
    if exported.part == "decoder":
        notes += [ONE_CLIP] if run.plan.config.decoder.tune_encoder else [FROZEN_ENCODER, ONE_CLIP]
    if run.domain:
        notes.append("On speech outside its domain the run falls back to an untrained system, and the export does not.")
    if run.plan.style.case == "upper":
        notes.append("It writes lower case, which wl turns into the references' capitals.")
    return [*notes, *exported.caveats]


def card(exported: Exported, notes: Sequence[str]) -> str:
    metadata = yaml.safe_dump({"library_name": exported.library, "base_model": exported.base})
    bullets = "\n".join(f"- {note}" for note in notes)
    return CARD.format(metadata=metadata, part=PART_NAMES[exported.part], usage=exported.usage, notes=bullets)


def _second_pass(run: Run, part: str) -> str:
    wers, rate = run.outcome.dev_wer, RATE_NAMES[run.outcome.unit]
    if not wers:
        return "The run was validated with no references, so what its second pass adds to the export is unknown."
    alone, whole = wers[part], wers["corrected" if run.outcome.selection else "llm"]
    untrained = min(wers[name] for name in ("first_pass", "encoder") if name in wers)
    gain = f"removes {100 * (alone - whole) / alone:.1f} % of its errors" if whole < alone else "adds nothing there"
    rest = "The second pass" if part == "decoder" else "The choice among candidates"
    worse = f" The best untrained system is better than the export, with {untrained:.2f}." if untrained < alone else ""
    return (
        f"On the run's dev rows, in wl, the {PART_NAMES[part]} alone has {rate} {alone:.2f} and the whole run "
        f"{whole:.2f}. {rest}, which is not exported, {gain}.{worse}"
    )
