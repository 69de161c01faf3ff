"""Marks that transcribers put among the words, such as [noise] and <unk>. Nobody says them."""

import re

# They begin with a letter, so that a[1] and 3<5>4 stay.
_TAG = re.compile(
    r"\[[^\W\d][^\[\]\d]{0,60}\]:?|\[ [^\[\]\d]{1,60} \]|</?[^\W\d][\w /-]{0,30}>"
    r"|【[^【】\d]{1,30}】|\{[^\W\d][\w -]{0,30}\}|\+\+\w+\+\+"
)


def without_tags(text: str) -> str:
    stripped, count = _TAG.subn(" ", text)
    return " ".join(stripped.split()) if count else text
