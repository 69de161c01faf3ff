"""How a list of hypotheses is put to the LLM."""

from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from wl.scoring.units import joined, units

INSTRUCTION = (
    "Each line of the input is a speech recogniser's guess at the same utterance, best first. "
    "Write what was really said."
)
CONVERSATION_MODELS = "PKU-Alignment/"  # these learned Alpaca's data in another format than Stanford's


def papers_prompt(llm: str) -> str:
    """The name of the format in which this model knows an instruction with an input."""
    return "conversation" if llm.startswith(CONVERSATION_MODELS) else "alpaca"


def alpaca_prompt(hypotheses: Sequence[str]) -> str:
    lines = "\n".join(hypotheses)
    return (
        "Below is an instruction that describes a task, paired with an input that provides further context. "
        "Write a response that appropriately completes the request.\n\n"
        f"### Instruction:\n{INSTRUCTION}\n\n### Input:\n{lines}\n\n### Response:\n"
    )


def conversation_prompt(hypotheses: Sequence[str]) -> str:
    return "\n".join([f"BEGINNING OF CONVERSATION: USER: {INSTRUCTION}", *hypotheses]) + " ASSISTANT:"


def compact_prompt(*lists: Sequence[str]) -> str:
    """One line for each recogniser."""
    return "".join(f" {disputes(hypotheses)}\n" for hypotheses in lists if hypotheses) + "="


def disputes(hypotheses: Sequence[str]) -> str:
    """The best hypothesis, with the others' readings where they differ: `to [ boston | austin ] today`."""
    best = units(hypotheses[0])
    if not best:
        return " | ".join(hypotheses)
    readings = [[word] for word in best]
    for hypothesis in hypotheses[1:]:
        for known, reading in zip(readings, _aligned(best, units(hypothesis)), strict=True):
            if reading not in known:
                known.append(reading)
    slots = (known[0] if len(known) == 1 else f"[ {' | '.join(known)} ]" for known in readings)
    return joined(" ".join(slots).split())


def _aligned(best: list[str], other: list[str]) -> list[str]:
    """What `other` has in the place of each word of `best`: no word, one, or several."""
    slots: list[list[str]] = [[] for _ in best]
    for block in Levenshtein.opcodes(best, other):
        for offset, word in enumerate(other[block.dest_start : block.dest_end]):
            slot = block.src_start + (0 if block.tag == "insert" else offset)
            slots[min(slot, len(best) - 1)].append(word)
    return [" ".join(words) for words in slots]
