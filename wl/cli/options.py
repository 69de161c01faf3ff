"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

HotwordsFile = Annotated[
    Path | None, Option(metavar="FILE", help="Names and terms to expect, one word or phrase a line.")
]
