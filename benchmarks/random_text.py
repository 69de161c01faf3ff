"""Made-up words of one token each, for models with random weights."""

import random
import string
from collections.abc import Sequence

from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

COMMON_WORDS = 1_000


def word_tokenizer(words: int, letters: int, controls: Sequence[str]) -> PreTrainedTokenizerFast:
    """The first of `controls` is the end token."""
    names = [*(_word(number, letters) for number in range(words)), *controls]
    tokenizer = Tokenizer(models.WordLevel({name: token for token, name in enumerate(names)}, unk_token=names[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=controls[0], pad_token=controls[0])


def random_sentence(words: int, letters: int) -> str:
    return " ".join(_word(random.randrange(COMMON_WORDS), letters) for _ in range(words))


def _word(number: int, letters: int) -> str:
    return "".join(string.ascii_lowercase[number // 26**place % 26] for place in range(letters))
